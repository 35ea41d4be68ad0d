"""Git trees of files just as they are on disk, with no filter applied, in a scratch repository."""

import tempfile
from collections.abc import Mapping

from sessions_app.workspace.tracking.patches import quoted

from .file_versions import FileVersion
from .git_view import GitView

Tree = Mapping[str, FileVersion | None]
SCRATCH_REFS = "refs/retinue-scratch"
PLACEHOLDER = ".retinue-unchanged"


def store(view: GitView, base: Tree, sides: Mapping[str, Tree], occupied: set[str]) -> None:
    """Make a commit of `base`, and on it one for each side. Each gets a ref under `SCRATCH_REFS`.

    The `occupied` folders hold other files too, so git must not take them for renamed.
    """
    prefix = view.repository.prefix
    with tempfile.TemporaryFile(dir=view.git_folder) as stream:
        for name, tree in {"base": base, **sides}.items():
            stream.write(
                f"commit {SCRATCH_REFS}/{name}\ncommitter R <r> 0 +0000\ndata {len(name)}\n{name}\n".encode()
            )
            stream.write(b"" if name == "base" else f"from {SCRATCH_REFS}/base\ndeleteall\n".encode())
            for folder in occupied:
                path = f"{prefix}{folder}/{PLACEHOLDER}"
                stream.write(b"M 100644 inline %s\ndata 0\n" % quoted(path))
            for path, version in tree.items():
                if version:
                    header = b"M %s inline %s\n" % (version.git_mode, quoted(prefix + path))
                    stream.write(b"%sdata %d\n%s\n" % (header, len(version.content), version.content))
        stream.seek(0)
        view.run("git -c pack.compression=0 fast-import --quiet --force --depth=0", stdin=stream)


def read_blobs(view: GitView, ids: list[str]) -> dict[str, bytes]:
    output = (
        view.run("git cat-file --batch", stdin="".join(f"{each}\n" for each in ids).encode()) if ids else b""
    )
    blobs, position = {}, 0
    for each in ids:
        start = output.index(b"\n", position) + 1
        end = start + int(output[position:start].split()[2])
        blobs[each], position = output[start:end], end + 1
    return blobs
