import sys
from contextlib import suppress

LONGEST_LINE = 1000


def say(text: str) -> None:
    """One line that a terminal shows, and does not obey."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:LONGEST_LINE])
    more = f" ... and {len(text) - LONGEST_LINE:,} more characters" if len(text) > LONGEST_LINE else ""
    with suppress(OSError):  # the work goes on if whatever read this has gone
        print(line + more, file=sys.stderr, flush=True)
