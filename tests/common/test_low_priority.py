"""Programs that do users' work yield the processors, and never get the terminal."""

import os
import subprocess
import sys

import pytest

REPORT = """
import os, sys
sys.stdin.read()
print(os.nice(0), os.getpgrp() == os.getpid(), os.getsid(0) == os.getsid(os.getppid()), end=" ")
try:
    print(bool(open("/dev/tty")))
except OSError:
    print(False)
"""
START = f"""
import os, subprocess, sys
from sessions_app.common.low_priority import LowPriorityProgram
for terminal in sys.argv[1:]:
    os.open(terminal, os.O_RDWR)  # a session's leader takes the first that it opens
    open("/dev/tty")
LowPriorityProgram([sys.executable, "-c", {REPORT!r}], stdin=subprocess.PIPE).communicate()
"""


@pytest.mark.parametrize("has_terminal", [False, True])
def test_a_program_is_nicer_and_shares_the_session_only_if_that_has_no_terminal(has_terminal):
    ends = os.openpty()
    command = [sys.executable, "-c", START, *[os.ttyname(ends[1])] * has_terminal]
    report = subprocess.check_output(command, start_new_session=True, text=True)
    for end in ends:
        os.close(end)
    assert report.split() == [str(min(os.nice(0) + 10, 19)), "True", str(not has_terminal), "False"]
