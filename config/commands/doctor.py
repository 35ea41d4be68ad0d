"""`retinue doctor`."""

from config import startup


def doctor() -> int:
    startup.load_django()
    from config.diagnosis import FAILED, examine
    from config.logs import without_secrets
    from config.terminal.text import one_line

    failed = False
    for part, verdict, detail in examine():
        print(f"{verdict:<8}{part:<13}{one_line(without_secrets(detail), 1000)}", flush=True)
        failed |= verdict == FAILED
    return int(failed)
