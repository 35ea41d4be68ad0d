"""`retinue doctor`."""

from config.processes import startup


def doctor() -> int:
    startup.load_django()
    from config.command_line.diagnosis import FAILED, examine
    from config.logs import without_secrets
    from sessions_app.common.terminal_text import one_line

    failed = False
    for part, verdict, detail in examine():
        print(f"{verdict:<8}{part:<13}{one_line(without_secrets(detail), 1000)}", flush=True)
        failed |= verdict == FAILED
    return int(failed)
