"""`retinue prune`."""

from config.processes import startup


def prune(days: int, dry_run: bool) -> None:
    startup.load_django()
    startup.prepare_database()
    from config.command_line import retention

    if dry_run:
        print(f"Sessions that would be deleted: {retention.stale_sessions(days).count():,}")
        return
    print(f"Sessions deleted: {retention.delete_stale_sessions(days):,}")
    retention.delete_leftovers()
