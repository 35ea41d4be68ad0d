"""The network namespace that gives the agents in one folder of one session their own `localhost`.

No process keeps it: it lasts for as long as some worker has it open. A worker publishes a symlink to its own
descriptor, through which the other workers on the machine open the same namespace.
"""

import asyncio
import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

from sessions_app.common.low_priority import LowPriorityProgram
from sessions_app.workspace.types import WorkspaceError

from .mount_template import MountTemplate
from .programs import find_program

SOCKET_MAKER = [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "socket_maker.py")]
NS_GET_USERNS = 0xB701  # see ioctl_ns(2)
FIRST_BATCH, LARGEST_BATCH = 4, 32
KEPT_SECONDS, MOST_KEPT = 120, 64  # of those that no command uses, which hold nothing but save time

_open: dict[Path, "Localhost"] = {}
_spare: list[tuple[int, list[socket.socket]]] = []  # namespaces that no agent has used, with their sockets


@cache
def nsenter() -> str:
    return find_program("nsenter", package="util-linux")


class Localhost:
    def __init__(self, links: Path, bubblewrap: str, first_batch: int = FIRST_BATCH) -> None:
        """`links` is the folder in which workers publish it."""
        self._links, self._bubblewrap = links, bubblewrap
        self.descriptors: list[int] = []  # the namespace, and the user namespace that owns it
        self.users, self.used_at = 0, time.monotonic()
        self._sockets: list[socket.socket] = []
        self._batch = first_batch
        self._contents: Hashable = None  # of the latest sandbox
        self._template: MountTemplate | None = None
        self._turn = threading.RLock()

    def entry(self, template: MountTemplate | None = None) -> list[str]:
        """The start of a command line that runs the rest inside. It must be passed `descriptors`."""
        network, user = (f"/proc/self/fd/{descriptor}" for descriptor in self.descriptors)
        mounts = [f"--mount={template.namespace}"] if template else []
        return [nsenter(), f"--user={user}", f"--net={network}", *mounts, "--preserve-credentials", "--"]

    def new_socket(self) -> socket.socket:
        """An unbound TCP socket inside the namespace. This may block, unless `prepare` was just called."""
        with self._turn:
            self.prepare()
            return self._sockets.pop()

    def prepare(self) -> None:
        """Join or make the namespace, and have a socket ready."""
        with self._turn:
            # When a private copy is removed its links go too, and other workers can no longer find this one.
            if self.descriptors and self.users == 1 and not self._own_link.is_symlink():
                self.close()
            if not self.descriptors:
                self._join_or_make()
            if not self._sockets:
                os.close(self._make_sockets(self.entry()))

    def template(
        self, contents: Hashable, steps: list[list[str]], descriptors: list[int]
    ) -> MountTemplate | None:
        """A template for these contents, from the second time in a row that they are wanted. This may block.

        `contents` differs for any two sandboxes that show different things.
        """
        with self._turn:
            if contents != self._contents:
                self._contents, self._template = contents, None
                return None
            if not self._template or self._template.is_out_of_date():
                self._template = MountTemplate(self._links / "root")
                self._template.make([*self.entry(), self._bubblewrap], steps, descriptors)
            return self._template if self._template.namespace else None

    def set_aside(self) -> None:
        """Leave a namespace that no agent has used to the next that needs one, as making one is slow."""
        _spare.append((os.dup(self.descriptors[0]), self._sockets))
        self._sockets = []

    def close(self) -> None:
        if self.descriptors:
            self._own_link.unlink(missing_ok=True)
        for descriptor in self.descriptors:
            os.close(descriptor)
        for unused in self._sockets:
            unused.close()
        self.descriptors, self._sockets, self._template = [], [], None

    def _join_or_make(self) -> None:
        self._links.mkdir(parents=True, exist_ok=True)
        with open(self._links / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            unshared = [self._bubblewrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
            network = self._open_published() or self._take_spare() or self._make_sockets(unshared)
            user = fcntl.ioctl(network, NS_GET_USERNS)
            self.descriptors = [network, user]
            process = str(os.getpid())
            self._own_link = self._links / f"{_machine()} {process} {_start_of(process)} {_identity(network)}"
            self._own_link.unlink(missing_ok=True)
            self._own_link.symlink_to(f"/proc/{os.getpid()}/fd/{network}")

    def _take_spare(self) -> int | None:
        try:
            network, self._sockets = _spare.pop()
        except IndexError:
            return None
        return network

    def _open_published(self) -> int | None:
        for link in self._links.glob(f"{_machine()} *"):
            # Its worker may be gone, and the numbers of processes and namespaces are used again.
            with suppress(OSError):
                _, process, started, expected = link.name.split()
                if os.readlink(os.readlink(link)) == f"net:[{expected}]" and _start_of(process) == started:
                    network = os.open(link, os.O_RDONLY | os.O_NONBLOCK)
                    if str(_identity(network)) == expected:
                        return network
                    os.close(network)
            link.unlink(missing_ok=True)
        return None

    def _make_sockets(self, entry: list[str]) -> int:
        """Stock up with sockets from the namespace that `entry` leads to. Returns a descriptor for it."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                maker = LowPriorityProgram(
                    [*entry, *SOCKET_MAKER, str(self._batch)],
                    stdin=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    pass_fds=self.descriptors,
                    cwd="/",
                )
            cause = maker.communicate()[1].decode(errors="replace").strip()
            if maker.returncode:
                raise WorkspaceError(f"The sandbox could not be set up: {cause}")
            network, *sockets = socket.recv_fds(ours, 1, self._batch + 1)[1]
        for descriptor in (network, *sockets):
            os.set_inheritable(descriptor, False)
        self._sockets += [socket.socket(fileno=descriptor) for descriptor in sockets]
        self._batch = min(2 * self._batch, LARGEST_BATCH)
        return network


@asynccontextmanager
async def localhost_at(links: Path, bubblewrap: str) -> AsyncIterator[Localhost]:
    """Keep that namespace for as long as a command uses it. Call its `prepare` on a thread first."""
    localhost = _open[links] = _open.pop(links) if links in _open else Localhost(links, bubblewrap)
    localhost.users += 1
    try:
        yield localhost
    finally:
        localhost.users -= 1
        localhost.used_at = time.monotonic()
        _close_unused()
        asyncio.get_running_loop().call_later(KEPT_SECONDS + 1, _close_unused)


def _close_unused() -> None:
    unused = [links for links, localhost in _open.items() if not localhost.users]
    for newer, links in enumerate(reversed(unused)):
        if newer >= MOST_KEPT or time.monotonic() - _open[links].used_at > KEPT_SECONDS:
            _open.pop(links).close()


def _start_of(process: str) -> str:
    """When it started, in clock ticks since the machine did."""
    return Path(f"/proc/{process}/stat").read_text(errors="replace").rpartition(")")[2].split()[19]


def _identity(namespace: int) -> int:
    return os.fstat(namespace).st_ino


@cache
def _machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}-{os.stat('/proc/self/ns/pid').st_ino}"
