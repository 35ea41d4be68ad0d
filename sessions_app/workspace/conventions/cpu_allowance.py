"""Bounds the time that parsing a user's files may take."""

import time

MOST_CPU_SECONDS = 2
OUT_OF_TIME = f"skipped, with the files after it: reading them took over {MOST_CPU_SECONDS} seconds"


class CpuAllowance:
    """The processor time that the current thread may spend on one set of files."""

    def __init__(self) -> None:
        self._until = time.thread_time() + MOST_CPU_SECONDS

    @property
    def is_spent(self) -> bool:
        return time.thread_time() > self._until
