"""The limits on one command's memory, processes and time."""

import asyncio
import os
import re
from contextlib import suppress

import psutil

PAGE = os.sysconf("SC_PAGE_SIZE")
PROPORTIONAL = re.compile(rb"^(Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", re.MULTILINE)


def most_processes() -> int:
    return int(os.environ.get("RETINUE_SANDBOX_PROCESSES") or 2048)


def most_megabytes() -> int:
    half_of_memory = os.sysconf("SC_PHYS_PAGES") * PAGE >> 21
    return int(os.environ.get("RETINUE_SANDBOX_MEMORY_MB") or half_of_memory)


def idle_seconds() -> float:
    """How long background processes outlast their session's last run."""
    return float(os.environ.get("RETINUE_PROCESS_IDLE_SECONDS") or 1800)


class UsageMeter:
    """Measures real use. A limit on address space would break the JVM, Go, Node and sanitizers."""

    def __init__(self, bubblewrap_pid: int) -> None:
        self._pid = bubblewrap_pid
        self._was_over = False

    async def exceeded_limit(self) -> str | None:
        try:
            with open(f"/proc/{self._pid}/task/{self._pid}/children") as children:
                root = f"/proc/{int(children.read())}/root"
            if os.stat(f"{root}/proc").st_dev == os.stat("/proc").st_dev:
                return None  # still being set up
            members = [f"{root}/proc/{name}" for name in os.listdir(f"{root}/proc") if name.isdigit()]
            shm = os.statvfs(f"{root}/dev/shm")
        except (OSError, ValueError):
            return None
        if len(members) > most_processes():
            return f"it ran more than {most_processes():,} processes"
        limit, in_files = most_megabytes() << 20, (shm.f_blocks - shm.f_bfree) * shm.f_frsize
        # These are quick to read and never too low, so most commands need no closer look.
        is_over = psutil.virtual_memory().shared + sum(map(_resident, members)) > limit
        # Not on the user's threads, where it would wait behind the very work that it must limit.
        is_over = is_over and await asyncio.to_thread(_used, members, in_files) > limit
        # A fork or an exit between the readings of two processes can count a page twice, so look again.
        was_over, self._was_over = self._was_over, is_over
        return f"it used more than {most_megabytes():,} MB of memory" if is_over and was_over else None


def _resident(process: str) -> int:
    with suppress(OSError, IndexError), open(f"{process}/statm", "rb", buffering=0) as sizes:
        return int(sizes.read().split()[1]) * PAGE
    return 0


def _used(processes: list[str], in_files: int) -> int:
    """Bytes of memory, with each page that several processes share counted once, and no cached file."""
    private = shared = 0
    for process in processes:
        try:
            with open(f"{process}/smaps_rollup", "rb") as rollup:
                sizes = {name: int(size) << 10 for name, size in PROPORTIONAL.findall(rollup.read())}
        except PermissionError:  # it has made itself undumpable
            private += _resident(process)
        except OSError:
            continue
        else:
            shared += sizes.pop(b"Pss_Shmem", 0)
            private += sum(sizes.values())
    return private + max(shared, in_files + _in_memory_files(processes))  # a file may be mapped as well


def _in_memory_files(processes: list[str]) -> int:
    """Bytes in the files of memfd_create(2) that these processes have open. Such a file is in no folder."""
    sizes = {}
    for process in processes:
        with suppress(OSError):
            for link in list(os.scandir(f"{process}/fd")):
                with suppress(OSError):
                    if os.readlink(link).startswith("/memfd:"):
                        sizes[link.stat().st_ino] = link.stat().st_blocks * 512
    return sum(sizes.values())
