"""Makes it safe to mount something inside a folder that commands can write to, and that lasts.

bubblewrap follows symlinks as it makes a mount point, at a time when it can still reach the machine's files.
So the way to each mount point is cleared of symlinks first. A running command could put one back before the
next sandbox starts, so each folder on the way is a mount point too, which no command can rename or remove.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import parents

from .system_files import Mount

Hold = Callable[[int], str]  # keeps a descriptor open for the sandbox, and names it


def mounts_on_the_way(paths: list[str], lasting: dict[str, list[Path]], hold: Hold) -> Iterator[Mount]:
    """The mounts to add for `paths`. `lasting` has the layers of each lasting folder, by its mount point."""
    done = set(paths)
    inside_lasting = tuple(f"{top}/" for top in lasting)
    for path in [path for path in paths if path.startswith(inside_lasting)]:
        outer = next((folder for folder in reversed(parents(path)) if folder in paths), "")
        if not (layers := lasting.get(outer)):
            continue
        names = path[len(outer) + 1 :].split("/")
        if len(layers) > 1 and len(names) > 1:
            # A folder in an overlay cannot be opened from outside, so an empty one takes its place.
            os.close(_open_folder(layers[0], names[:1]))
            if (at := f"{outer}/{names[0]}") not in done:
                done.add(at)
                yield at, ["--tmpfs", at]
            continue
        for depth in range(1, len(names)):
            if (at := "/".join([outer, *names[:depth]])) not in done:
                done.add(at)
                yield at, ["--bind-fd", hold(_open_folder(layers[0], names[:depth])), at]
        for layer in layers:
            folder = _open_folder(layer, names[:-1])
            try:
                _remove_unless(names[-1], folder, lambda mode: stat.S_ISDIR(mode) or stat.S_ISREG(mode))
            finally:
                os.close(folder)


def _open_folder(top: Path, names: list[str]) -> int:
    """Open a folder below `top`, making each one on the way in place of whatever else has its name."""
    folder = os.open(top, os.O_PATH | os.O_DIRECTORY)
    for name in names:
        outer = folder
        try:
            _remove_unless(name, outer, stat.S_ISDIR)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=outer)
            folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
        finally:
            os.close(outer)
        if ~os.fstat(folder).st_mode & stat.S_IRWXU:  # a command has locked it
            os.chmod(f"/proc/self/fd/{folder}", 0o755)
    return folder


def _remove_unless(name: str, folder: int, is_wanted: Callable[[int], bool]) -> None:
    with suppress(FileNotFoundError):
        if not is_wanted(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
