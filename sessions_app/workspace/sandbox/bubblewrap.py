"""The bubblewrap command line: a file system that holds only what is listed here."""

import functools
import glob
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, parents, within

from .programs import MissingProgram, fetch_program, find_program
from .toolchains import SYSTEM, installation_of, toolchains

NOT_SYSTEM = ("/usr/src", "/usr/local/src", "/usr/local/etc")  # where people keep projects and secrets
ETC = """alternatives ld.so.cache passwd group nsswitch.conf hosts resolv.conf localtime os-release services
    protocols mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/tls/certs
    pki/ca-trust crypto-policies fonts java* maven/m2.conf maven/logging php R texmf"""
VARIABLES = """PATH LANG LC_ALL TZ USER LOGNAME JAVA_HOME GOROOT GOPATH PYENV_ROOT PYENV_VERSION NVM_DIR
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV CONDA_PREFIX"""
TEMPORARY_BYTES = 2 << 30
# Were bubblewrap itself the first process, /proc/1/exe would lead to its file, which the user may own.
FIRST_PROCESS = ("--as-pid-1", "--", "/bin/sh", "-c", 'exec 3>&2 2>&-; (exec "$@" 2>&3 3>&-); exit $?', "sh")


def is_available() -> bool:
    return os.environ.get("RETINUE_SANDBOX") != "off" and program() is not None


@functools.cache
def program() -> str | None:
    """The path of a bubblewrap that works on this machine, if there is one."""
    if sys.platform != "linux":
        return None
    try:
        found = find_program("bwrap", package="bubblewrap")
        problem = _probe(found)
        if problem and "Unknown option" in problem:  # the installed one is too old
            problem = _probe(found := fetch_program("bwrap", package="bubblewrap"))
    except (MissingProgram, OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    if problem is None:
        return found
    print(f"There is no sandbox, so each command will need approval: {problem}", file=sys.stderr)
    return None


def _probe(path: str) -> str | None:
    with Sandbox(path) as sandbox:
        sandbox.show("/usr", "/probe")
        probe = subprocess.run(
            sandbox.command("true"), pass_fds=sandbox.descriptors, capture_output=True, timeout=30
        )
    return probe.stderr.decode(errors="replace").strip() if probe.returncode else None


def environment() -> dict[str, str]:
    passed = {name: os.environ[name] for name in VARIABLES.split() if name in os.environ}
    return {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": _home(), "TMPDIR": "/tmp"} | passed


def _may_exist(path: str) -> bool:
    """A command could make a folder above it unreadable, and the next one undo that."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _home() -> str:
    home = os.path.realpath(Path.home())
    return "/home/retinue" if home == "/" else home


@functools.cache
def _system() -> list[tuple[str, list[str]]]:
    mounts = []
    for path in [*SYSTEM, *(path for name in ETC.split() for path in glob.glob(f"/etc/{name}"))]:
        if os.path.islink(path) and within(os.path.realpath(path), "/usr"):
            mounts.append((path, ["--symlink", os.path.realpath(path), path]))
        elif os.path.exists(path):
            mounts.append((path, ["--ro-bind-try", path, path]))
    return mounts


class Sandbox(ExitStack):
    """Start `command(...)` with `descriptors` passed to it, before leaving the `with` block."""

    def __init__(self, path: str | None = None) -> None:
        super().__init__()
        self.options = [
            path or str(program()),
            "--unshare-all",
            "--die-with-parent",
            "--cap-drop",
            "ALL",
        ]
        self.descriptors: list[int] = []
        self.mounts = [*_system(), ("/proc", ["--proc", "/proc"]), ("/dev", ["--dev", "/dev"])]
        self.sources = {"/usr": "/usr"}
        self.hidden = [path for path in NOT_SYSTEM if os.path.isdir(path)]
        for path in ("/tmp", "/dev/shm", _home()):
            self.mounts.append((path, ["--size", str(TEMPORARY_BYTES), "--tmpfs", path]))

    def show(self, source: str, at: str = "", *, writable: bool = False, trusted: bool = True) -> None:
        """Mount by descriptor, so that a running command cannot swap the source for a symlink."""
        at, source = at or source, os.path.realpath(source) if trusted else source
        descriptor = self._hold(os.open(source, getattr(os, "O_PATH", 0)))
        if os.readlink(f"/proc/self/fd/{descriptor}") != source:
            raise FileNotFoundError(2, "It is reached through a symlink", source)
        self.descriptors.append(descriptor)
        self.sources[at] = source
        self.mounts.append((at, ["--bind-fd" if writable else "--ro-bind-fd", str(descriptor), at]))

    def show_if_there(self, source: str, at: str = "", *, writable: bool = False) -> None:
        with suppress(OSError):
            self.show(source, at, writable=writable, trusted=False)

    def show_folder(self, folder: Folder, *, writable: bool) -> None:
        """A private copy appears at the workspace's own path, so absolute paths mean the same in it."""
        self.show(folder.path, folder.root, writable=writable, trusted=False)
        self.options += ["--chdir", folder.root]
        self.hidden += folder.hidden
        if not writable or folder.copy:
            return
        # A mount point cannot be renamed, so these cannot be moved from under what covers them.
        above_hidden = {
            p for hidden in folder.hidden_inside for p in parents(os.path.relpath(hidden, folder.path))
        }
        for path in above_hidden:
            if not folder.hides(path):
                self.show_if_there(f"{folder.path}/{path}", writable=True)

    def show_toolchains(self, folder: Folder, *, network: bool) -> None:
        self._show_installed(toolchains(_home(), os.environ.get("PATH", ""), network), folder)

    def add_file(self, at: str, content: bytes) -> None:
        """Put a file into the sandbox that exists nowhere else."""
        descriptor = self._hold(os.memfd_create("sandbox"))
        os.pwrite(descriptor, content, 0)
        self.descriptors.append(descriptor)
        self.mounts.append((at, ["--file", str(descriptor), at]))

    def show_program(self, program: str, folder: Folder) -> None:
        self._show_installed(installation_of(program, _home()), folder, even_hidden=True)

    def _show_installed(self, places: dict[str, str], folder: Folder, *, even_hidden: bool = False) -> None:
        for place, real in places.items():
            is_hidden = any(within(real, hidden) for hidden in folder.hidden)
            if not within(place, folder.root) and (even_hidden or not is_hidden):
                self.show_if_there(real, place)

    def command(self, *arguments: str, network: bool = False) -> list[str]:
        covered = {
            at + hidden[len(source) :]
            for at, source in self.sources.items()
            for hidden in self.hidden
            if hidden != source and within(hidden, source) and _may_exist(hidden)
        } - self.sources.keys()
        mounts = [*((path, ["--tmpfs", path]) for path in covered), *self.mounts]
        mounts.sort(key=lambda mount: mount[0].rstrip("/").count("/"))  # outer ones first
        sealed = [*covered, "/dev", *([] if "/" in self.sources else ["/"])]
        return [
            *self.options,
            *(["--share-net"] if network else []),
            *(word for _, words in mounts for word in words),
            *(word for path in sealed for word in ("--remount-ro", path)),
            *FIRST_PROCESS,
            *arguments,
        ]

    def _hold(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        return descriptor


_bubblewrap = program  # until git/copy_mounts.py calls `program`
