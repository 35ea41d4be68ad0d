"""`retinue worker`."""

from config import startup
from config.processes import pulse
from config.processes.supervisor import raise_open_file_limit


def worker() -> None:
    pulse.start()
    raise_open_file_limit()
    startup.load_django()
    startup.prepare_database()
    with startup.loading():
        from sessions_app.jobs.worker import work
    startup.require_redis()
    pulse.tell(pulse.READY)
    work()
