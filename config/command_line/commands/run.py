"""`retinue run`. The task has a worker to itself, in this process and so with this environment."""

import os
import secrets
import sys

from config import environment
from config.environment import SetupError
from config.processes import startup
from config.processes.child import stop
from config.processes.embedded_redis import EmbeddedRedis
from config.processes.supervisor import raise_open_file_limit


def run(prompt: str, workspace: str, as_json: bool, **options: object) -> int:
    folder = os.path.abspath(os.path.expanduser(workspace))
    if not os.path.isdir(folder):
        raise SetupError(f"The workspace {workspace} is not a folder.")
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    if not prompt.strip():
        raise SetupError("The prompt is empty.")
    worker = os.environ["RETINUE_TIED_WORKER"] = f"run-{os.getpid()}-{secrets.token_hex(3)}"
    os.environ.setdefault("RETINUE_LOG_LEVEL", "ERROR")  # the progress display says the rest
    raise_open_file_limit()
    redis = [EmbeddedRedis(environment.home())] if environment.embeds_redis() else []
    try:
        for child in redis:
            child.launch()
        startup.load_django()
        startup.prepare_database()
        with startup.loading():
            from config.command_line.terminal.task import Task
        return Task(
            worker,
            redis,
            prompt=prompt,
            workspace=folder,
            unattended=not (os.isatty(0) and sys.stderr.isatty()),
            **options,
        ).run(as_json)
    finally:
        stop(redis, 0)
