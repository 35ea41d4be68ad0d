"""Where compilers and interpreters are installed, so that a sandbox can show them and little else."""

import functools
import glob
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import within

SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/sys/devices/system/cpu",
)
IN_HOME = """.pyenv .nvm .rustup .cargo/bin .rbenv .rvm .asdf .volta .bun/bin .deno/bin .sdkman/candidates
    .ghcup .opam .npm-global/bin .npm-global/lib go/bin sdk/go* .local/bin .local/lib .local/pipx/venvs
    .local/share/pipx/venvs .local/share/uv/python .local/share/uv/tools .local/share/mise .local/share/fnm
    .local/share/pnpm .cache/ms-playwright .nodenv .goenv .jenv .tool-versions"""
# Each of these variables names a toolchain's folder.
MOVABLE = "PYENV_ROOT NVM_DIR RUSTUP_HOME JAVA_HOME GOROOT DOTNET_ROOT PLAYWRIGHT_BROWSERS_PATH"
PARTS = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")


def home_folder() -> str:
    """The path of the home folder, which is the same inside a sandbox."""
    return _real_home(os.path.expanduser("~"))


@functools.cache
def _real_home(named: str) -> str:
    home = os.path.realpath(named)
    return "/home/retinue" if home == "/" else home


@functools.cache
def toolchains(home: str, search_path: str) -> dict[str, str]:
    """The real path of each toolchain, by the path at which it is expected."""
    places = {path for name in IN_HOME.split() for path in glob.glob(f"{glob.escape(home)}/{name}")}
    for entry in filter(os.path.isabs, search_path.split(os.pathsep)):
        places.update(_installation(Path(os.path.normpath(entry)), home))
    places.update(
        filter(os.path.isabs, (os.path.normpath(os.environ.get(name, "")) for name in MOVABLE.split()))
    )
    # Not all of PATH: in a workspace's own folder of programs, a command could plant a link.
    programs_in = defaultdict(list)
    for folder in ("/usr/bin", "/usr/local/bin", f"{home}/.local/bin", f"{home}/bin"):
        for program in _linked_programs(folder):
            programs_in[os.path.dirname(program)].append(program)
    for folder, programs in programs_in.items():
        places.update(_needed_by(programs, Path(folder), home))
    return narrow_places(places, home)


def _linked_programs(folder: str) -> Iterator[str]:
    """The real paths of the programs that this folder has symlinks to."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink() and os.path.isfile(entry) and os.access(entry, os.X_OK):
                yield os.path.realpath(entry)


def _needed_by(programs: list[str], folder: Path, home: str) -> list[str]:
    if folder.name == "bin":
        return _installation(folder, home)
    # A package in /opt, such as Chrome, keeps its libraries beside its program.
    is_packaged = folder.parent.is_relative_to("/opt") and not (folder / ".git").exists()
    return [str(folder)] if is_packaged else programs


@functools.cache
def installation_of(program: str, home: str) -> dict[str, str]:
    folders = {Path(program).parent, Path(os.path.realpath(program)).parent}
    return narrow_places({place for folder in folders for place in _installation(folder, home)}, home)


def narrow_places(places: set[str], home: str) -> dict[str, str]:
    """The real path of each place, less those that are shown anyway or hold too much to be shown."""
    found: dict[str, str] = {}
    for place in sorted(places):
        if any(within(place, shown) for shown in (*SYSTEM, *found)):
            continue
        real = os.path.realpath(place)
        too_wide = any(within(private, real) for private in (home, "/tmp", "/etc", "/var", "/run"))
        if os.path.exists(real) and not too_wide:
            found[place] = real
    return found


def _installation(programs: Path, home: str) -> list[str]:
    """A folder on PATH, with the libraries that its programs need."""
    prefix = programs.parent

    def has(*names: str) -> bool:
        return any(os.path.exists(prefix / name) for name in names)

    if programs.name != "bin" or str(prefix) in (home, f"{home}/.local", "/"):
        return [str(programs)]
    if has("conda-meta", "lib/modules", "pkg/tool", "Cellar"):
        return [str(prefix)]  # conda, a JDK, Go and Homebrew use all of theirs
    if has(".git"):  # someone's project
        return [str(programs)]
    base = Path(os.path.realpath(programs / "python")).parent
    inherited = _installation(base, home) if has("pyvenv.cfg") and base != programs.resolve() else []
    return [*(str(prefix / part) for part in PARTS), *inherited]
