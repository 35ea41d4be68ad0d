"""What a runner tells its user, on stderr."""

import sys
from contextlib import suppress

from sessions_app.common.terminal_text import inert

LONGEST_LINE = 1000


def say(text: str) -> None:
    """Print one line that a terminal shows, and does not obey."""
    line = inert(text[:LONGEST_LINE], keep_lines=False)
    more = f" ... and {len(text) - LONGEST_LINE:,} more characters" if len(text) > LONGEST_LINE else ""
    with suppress(OSError):  # the work goes on if whatever read this has gone
        print(line + more, file=sys.stderr, flush=True)
