"""`retinue worker`."""

from config.processes import pulse, startup
from config.processes.supervisor import raise_open_file_limit


def worker() -> None:
    pulse.start()
    raise_open_file_limit()
    startup.load_django()
    startup.prepare_database()
    with startup.loading():
        from config.processes import stalls
        from sessions_app.jobs.worker import new_worker
    startup.require_redis()
    agent_worker = new_worker()
    stalls.watch(agent_worker.name)
    pulse.tell(pulse.READY)
    agent_worker.work()
