"""Checks each thing that Retinue depends on, and says how to fix it."""

import io
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr

from django.conf import settings
from django.db import connection

from config import environment
from config.environment import SetupError
from config.processes import startup
from sessions_app.actions.leases import has_exited, live_workers
from sessions_app.agent.model_check import check_model
from sessions_app.common.errors import Rejected
from sessions_app.llm.types import ProviderError
from sessions_app.resources import catalog
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.environment import operator_folders
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.tools import search
from sessions_app.workspace.types import WorkspaceError

OK, WARNING, FAILED = "ok", "warning", "FAILED"
LEAST_FREE_BYTES = 100 << 20
Finding = tuple[str, str]


def examine() -> Iterator[tuple[str, str, str]]:
    """Each part, with a verdict and what there is to say."""
    yield "data folder", *_find(_data_folder)
    database = _find(_database)
    yield "database", *database
    yield "Redis", *_find(_redis)
    yield "programs", *_find(_programs)
    yield "sandbox", *_find(_sandbox)
    for part, check in (("workers", _workers), ("model", _model)):
        yield part, *(_find(check) if database[0] == OK else (WARNING, "Not checked without the database."))


def _find(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except (SetupError, Rejected, MissingProgram) as error:
        return FAILED, str(error)


def _data_folder() -> Finding:
    free = shutil.disk_usage(settings.HOME).free
    detail = f"{settings.HOME} has {free / 2**30:.1f} GiB free"
    if free < LEAST_FREE_BYTES:
        return FAILED, f"{detail}: make room, for instance with `retinue prune`."
    return OK, f"{detail}."


def _database() -> Finding:
    startup.prepare_database()
    version = ".".join(map(str, connection.get_database_version()))
    return OK, f"{connection.display_name} {version}."


def _redis() -> Finding:
    try:
        startup.require_redis(wait=0)
    except SetupError as error:
        return WARNING if environment.embeds_redis() else FAILED, str(error)
    return OK, "It answers."


def _programs() -> Finding:
    return OK, f"{plumbing.program()} and {search.ripgrep()}."


def _sandbox() -> Finding:
    with redirect_stderr(io.StringIO()):  # the probe would print what is returned below
        is_available = bubblewrap.is_available()
    if is_available:
        try:
            missing = [path for path, _ in operator_folders() if not os.path.exists(path)]
        except WorkspaceError as error:
            return FAILED, str(error)
        if missing:
            return WARNING, f"RETINUE_SANDBOX_FOLDERS names {', '.join(missing)}, which does not exist."
        return OK, "Commands run under bubblewrap."
    is_off = environment.text("RETINUE_SANDBOX") == "off"
    fix = "To have one, unset RETINUE_SANDBOX." if is_off else bubblewrap.probed().problem
    return WARNING, f"There is none, so each command needs an admin's approval. {fix}"


def _workers() -> Finding:
    if count := sum(not has_exited(worker) for worker in live_workers()):
        return OK, f"{count} running."
    merely_stopped = _redis()[0] == WARNING
    return (
        WARNING if merely_stopped else FAILED,
        "None is running: start `retinue serve` or `retinue worker`.",
    )


def _model() -> Finding:
    name = catalog.default_model()
    try:
        check_model(catalog.endpoint_for(name))
    except ProviderError as error:
        return FAILED, f"{name} did not pass the test: check its name, base URL and key. {error}"
    return OK, f"{name} answers, and calls tools."
