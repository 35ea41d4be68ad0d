"""`retinue doctor`."""

from config.processes import startup

MOST_LINES = 30


def doctor() -> int:
    startup.load_django()
    from config.command_line.diagnosis import FAILED, examine
    from config.logs import without_secrets
    from sessions_app.common.terminal_text import one_line

    failed = False
    for part, verdict, detail in examine():
        first, *steps = [one_line(line, 1000) for line in without_secrets(detail).split("\n")[:MOST_LINES]]
        print(f"{verdict:<8}{part:<13}{first}", *steps, sep="\n    ", flush=True)
        failed |= verdict == FAILED
    return int(failed)
