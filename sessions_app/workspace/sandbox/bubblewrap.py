"""The bubblewrap command line: a file system that holds only what is listed here."""

import functools
import os
import stat
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, parents, within
from sessions_app.workspace.types import WorkspaceError

from . import overlays
from .localhost import LARGEST_BATCH, Localhost
from .mount_points import mounts_on_the_way
from .mount_template import MountTemplate
from .programs import MissingProgram, fetch_program, find_program
from .setup_advice import advice_for
from .system_files import NOT_SYSTEM, SystemFiles, basic_files, command_files
from .toolchains import home_folder, installation_of, toolchains

PASSED = """PATH LANG LC_ALL TZ USER LOGNAME JAVA_HOME GOROOT GOPATH PYENV_ROOT PYENV_VERSION NVM_DIR
    CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN VIRTUAL_ENV CONDA_PREFIX DOTNET_ROOT PLAYWRIGHT_BROWSERS_PATH"""
TEMPORARY_BYTES = 2 << 30
SHARED_MEMORY, PROCESSES = "/dev/shm", ["--proc", "/proc"]
FILE_SYSTEMS = {"--tmpfs", "--overlay", "--ro-overlay"}
# Were bubblewrap itself the first process, /proc/1/exe would lead to its file, which the user may own.
FIRST_PROCESS = ("--as-pid-1", "--", "/bin/sh", "-c", 'exec 3>&2 2>&-; (exec "$@" 2>&3 3>&-); exit $?', "sh")

_probing = threading.Lock()


class Probed(NamedTuple):
    program: str | None  # a bubblewrap that works on this machine
    problem: str = ""  # why there is none, and what to do about it
    has_templates: bool = False


def is_available() -> bool:
    return os.environ.get("RETINUE_SANDBOX") != "off" and program() is not None


def program() -> str | None:
    return probed().program


def probed() -> Probed:
    """Find a bubblewrap that works, or else say once on stderr what to do."""
    with _probing:
        return _probe()


@functools.cache
def _probe() -> Probed:
    if sys.platform != "linux":
        return Probed(None, "The sandbox needs Linux.")
    try:
        failures = []
        for candidate in _candidates():
            for has_templates in (True, False):
                if not (failure := _failure_of(candidate, has_templates)):
                    return Probed(candidate, has_templates=has_templates)
            failures.append(f"{failure}\n{advice_for(candidate)}")
        problem = failures[0]
    except (MissingProgram, OSError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    print(f"There is no sandbox, so each command will need approval. {problem}", file=sys.stderr)
    return Probed(None, problem)


def _candidates() -> list[str]:
    """The best first. One that is too old to mount overlays still serves if a newer one cannot be used."""
    installed = find_program("bwrap", package="bubblewrap")
    if b"--overlay" not in subprocess.run([installed, "--help"], capture_output=True, timeout=30).stdout:
        with suppress(MissingProgram):
            return [fetch_program("bwrap", package="bubblewrap"), installed]
    return [installed]


def _failure_of(path: str, from_template: bool) -> str:
    """Start a sandbox as for a command, and give the error if that fails."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Localhost(Path(scratch).resolve() / "links", path, LARGEST_BATCH)) as localhost,
        Sandbox(path) as box,
    ):
        try:
            localhost.prepare()
        except WorkspaceError as error:
            return str(error)
        box.join(localhost, reuses_mounts=from_template)
        box.show("/usr", "/probe")
        for at in ("/tmp", home_folder()):
            box.show_lasting(at, [Path(tempfile.mkdtemp(dir=scratch))], str)
        box.command("true")  # as only the second such sandbox gets a template
        probe = subprocess.run(box.command("true"), pass_fds=box.descriptors, capture_output=True, timeout=30)
        if not probe.returncode and bool(box.template) == from_template:
            localhost.set_aside()
            return ""
    return probe.stderr.decode(errors="replace").strip() or f"{path} exited with code {probe.returncode}."


def environment() -> dict[str, str]:
    """The variables that let installed programs start."""
    passed = {name: os.environ[name] for name in PASSED.split() if name in os.environ}
    return {"PATH": os.defpath, "LANG": "C.UTF-8", "HOME": home_folder(), "TMPDIR": "/tmp"} | passed


def _in_memory(at: str) -> list[str]:
    return ["--size", str(TEMPORARY_BYTES), "--tmpfs", at]


def _may_exist(path: str) -> bool:
    """Whether the path exists, or lies below a folder that a command has made unreadable for now."""
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


class Sandbox(ExitStack):
    """Collects the mounts of one sandbox. Start `command(...)`, with `descriptors`, before leaving it."""

    def __init__(self, path: str | None = None) -> None:
        super().__init__()
        self.options = [path or str(program()), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
        self.descriptors: list[int] = []
        self.mounts = [("/proc", PROCESSES), ("/dev", ["--dev", "/dev"])]
        self.sources = {"/usr": "/usr"}
        self.hidden = [path for path in NOT_SYSTEM if os.path.isdir(path)]
        self._lasting: dict[str, list[Path]] = {}
        self._localhost: Localhost | None = None
        self._reuses_mounts = False
        self.template: MountTemplate | None = None
        self._mounted: dict[str, Hashable] = {}  # what each descriptor in `mounts` leads to
        self._show_system(basic_files())

    def join(self, localhost: Localhost, *, reuses_mounts: bool) -> None:
        """Use that network namespace in place of a new one, and with `reuses_mounts` its MountTemplate."""
        self._localhost, self._reuses_mounts = localhost, reuses_mounts
        self.descriptors += localhost.descriptors
        self.share_network()

    def share_network(self) -> None:
        self.options.append("--share-net")

    def show(self, source: str, at: str = "", *, writable: bool = False, trusted: bool = True) -> None:
        """Mount a file or folder. It is opened first, so that no command can swap it for a symlink."""
        at, source = at or source, os.path.realpath(source) if trusted else source
        descriptor = os.open(source, getattr(os, "O_PATH", 0))
        if os.readlink(f"/proc/self/fd/{descriptor}") != source:
            os.close(descriptor)
            raise FileNotFoundError(2, "It is reached through a symlink", source)
        self.sources[at] = source
        self.mounts.append(
            (at, ["--bind-fd" if writable else "--ro-bind-fd", self._pass_source(descriptor), at])
        )

    def show_if_there(self, source: str, at: str = "", *, writable: bool = False) -> None:
        with suppress(OSError):
            self.show(source, at, writable=writable, trusted=False)

    def show_folder(self, folder: Folder, *, writable: bool) -> None:
        """Mount the workspace, or a private copy at the workspace's path, and start there."""
        self.show(folder.path, folder.root, writable=writable, trusted=False)
        self.mounts += overlays.mounts_of(folder, writable=writable)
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

    def show_lasting(self, at: str, layers: list[Path], work: Callable[[], str]) -> None:
        """Mount folders of Retinue's that commands fill. The first takes the writes, and covers the rest."""
        for layer in layers:
            try:
                layer.chmod(0o700)  # a command may have locked it
            except FileNotFoundError:
                layer.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(within(at, shown) for shown in self.sources if shown != "/usr"):
            return  # the workspace has that path
        self._lasting[at] = layers
        options = ["--bind", str(layers[0]), at]
        if len(layers) > 1:
            options = overlays.overlay_options([str(layer) for layer in layers], at, work())
        self.mounts.append((at, options))

    def add_file(self, at: str, content: bytes, *, writable: bool = True) -> None:
        """Put a file into the sandbox that exists nowhere else. In the home folder it must be read-only."""
        descriptor = self._pass_bytes(content)
        self._mounted[descriptor] = content
        self.mounts.append((at, ["--file" if writable else "--ro-bind-data", descriptor, at]))

    def add_filter(self, seccomp_program: bytes) -> None:
        self.options += ["--seccomp", self._pass_bytes(seccomp_program)]

    def show_toolchains(self, folder: Folder) -> None:
        self._show_system(command_files())
        self.show_installed(toolchains(home_folder(), os.environ.get("PATH", "")), folder)

    def show_program(self, program: str, folder: Folder) -> None:
        self.show_installed(installation_of(program, home_folder()), folder, even_hidden=True)

    def show_installed(self, places: dict[str, str], folder: Folder, *, even_hidden: bool = False) -> None:
        """Mount real paths read-only at the paths that are their keys, except in the workspace."""
        for place, real in places.items():
            is_hidden = any(within(real, hidden) for hidden in folder.hidden)
            if not within(place, folder.root) and (even_hidden or not is_hidden):
                self.show_if_there(real, place)

    def command(self, *arguments: str) -> list[str]:
        """The command line. It may block, and it settles `descriptors`."""
        steps = self._steps()
        if (
            self._localhost
            and self._reuses_mounts
            and (template := self._template_for(self._localhost, steps))
        ):
            self.template = template
            self.descriptors = [each for each in self.descriptors if str(each) not in self._mounted]
            steps = [["--dev-bind", template.root, "/"], PROCESSES, _in_memory(SHARED_MEMORY)]
        return [
            *(self._localhost.entry(self.template) if self._localhost else []),
            *self.options,
            *(word for step in steps for word in step),
            *FIRST_PROCESS,
            *arguments,
        ]

    def _steps(self) -> list[list[str]]:
        """The options that make the file system, in order."""
        covered = {
            at + hidden[len(source) :]
            for at, source in self.sources.items()
            for hidden in self.hidden
            if hidden != source and within(hidden, source) and _may_exist(hidden)
        } - self.sources.keys()
        in_memory = [path for path in ("/tmp", SHARED_MEMORY, home_folder()) if path not in self._lasting]
        mounts = [
            *((path, ["--tmpfs", path]) for path in sorted(covered)),
            *((path, _in_memory(path)) for path in in_memory),
            *self.mounts,
        ]
        mounts += mounts_on_the_way([at for at, _ in mounts], self._lasting, self._pass_source)
        mounts.sort(key=lambda mount: mount[0].rstrip("/").count("/"))  # outer ones first
        sealed = [*sorted(covered), "/dev", *([] if "/" in self.sources else ["/"])]
        return [*(words for _, words in mounts), *(["--remount-ro", path] for path in sealed)]

    def _template_for(self, localhost: Localhost, steps: list[list[str]]) -> MountTemplate | None:
        """None if a step makes something that commands could write to, and that must not outlast one."""
        own = (PROCESSES, _in_memory(SHARED_MEMORY))
        steps = [["--dir", step[-1]] if step in own else step for step in steps]
        sealed = {step[-1] for step in steps if step[0] == "--remount-ro"}
        for *options, at in steps:
            is_new = not FILE_SYSTEMS.isdisjoint(options) and at not in sealed
            if is_new or (within(at, SHARED_MEMORY) and options != ["--dir"]):
                return None
        contents = tuple(self._mounted.get(word, word) for step in steps for word in step)
        if template := localhost.template(contents, steps, self.descriptors):
            return template
        for descriptor in self._mounted:
            with suppress(OSError):  # an attempt may have read it, unless it cannot be read
                os.lseek(int(descriptor), 0, os.SEEK_SET)
        return None

    def _show_system(self, files: SystemFiles) -> None:
        self.mounts += files.mounts
        for path in files.copied:
            with suppress(OSError):
                self.mounts.append((path, ["--file", self._pass_source(os.open(path, os.O_RDONLY)), path]))

    def _pass_bytes(self, content: bytes) -> str:
        descriptor = self._pass(os.memfd_create("sandbox"))
        os.pwrite(descriptor, content, 0)
        return str(descriptor)

    def _pass_source(self, descriptor: int) -> str:
        status = os.fstat(self._pass(descriptor))
        written_at = 0 if stat.S_ISDIR(status.st_mode) else status.st_ctime_ns
        self._mounted[str(descriptor)] = status.st_dev, status.st_ino, written_at
        return str(descriptor)

    def _pass(self, descriptor: int) -> int:
        self.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return descriptor
