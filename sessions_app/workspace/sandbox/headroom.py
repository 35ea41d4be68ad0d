"""How much memory, and how many processes, the machine and Retinue's control group have left."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# For each version of control groups: the files with the limit and the use, and the line for idle file cache.
MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
UNLIMITED = 1 << 60


class Headroom(NamedTuple):
    memory: int  # in bytes
    processes: int  # threads count too


def measure_headroom(root: Path = Path("/")) -> Headroom:
    memory, processes = [psutil.virtual_memory().available], [UNLIMITED]
    with suppress(OSError):  # only Linux has these
        running = int((root / "proc/loadavg").read_text().split()[3].partition("/")[2])
        limits = [_number(root / "proc/sys/kernel" / name) for name in ("pid_max", "threads-max")]
        limits.append(resource.getrlimit(resource.RLIMIT_NPROC)[0])
        processes += [limit - running for limit in limits if limit >= 0]
        for group in _control_groups(root):
            with suppress(OSError, ValueError):  # it has no such file, or says "max"
                processes.append(_number(group / "pids.max") - _number(group / "pids.current"))
            for limit_file, use_file, idle_cache in MEMORY_FILES:
                with suppress(OSError, ValueError, KeyError):
                    if (limit := _number(group / limit_file)) < UNLIMITED:
                        details = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                        memory.append(limit - _number(group / use_file) + int(details[idle_cache]))
    return Headroom(min(memory), min(processes))


def _control_groups(root: Path) -> Iterator[Path]:
    """This process's groups, and those above them."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory", "pids"):
            own = Path(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controller / group for group in (own, *own.parents))


def _number(file: Path) -> int:
    return int(file.read_text())
