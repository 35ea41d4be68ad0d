"""Changing a session as it goes: its title, model, effort, permission level, budget and allowed hosts."""

from typing import TypedDict, Unpack

from django.contrib.auth.models import User
from django.db.models import F

from sessions_app.common.errors import Conflict, Forbidden
from sessions_app.common.titles import clean_title
from sessions_app.models import ACTIVE, Mode, Permission, Session, SessionType, Wait
from sessions_app.resources import catalog
from sessions_app.search import indexing
from sessions_app.store.tx import Tx, changing
from sessions_app.tooling.approval import Grant

from . import approvals, commands
from .briefings import ask_if_parent_does, stored_briefing
from .scheduling import wake

LEVELS = tuple(Permission.values)  # from the fewest rights to the most


class Changes(TypedDict, total=False):
    title: str | None
    model: str | None
    effort: str | None
    permission_level: str | None
    token_budget: int | None
    allowed_hosts: list[str] | None
    grants: list[Grant] | None


def require_right_to(user: User, mode: str, level: str) -> None:
    if level == Permission.FULL and mode == Mode.CLOUD and not user.is_staff:
        raise Forbidden("Only an admin may run commands on the server without a sandbox.")


def change_settings(user: User, session: Session, **changes: Unpack[Changes]) -> Session:
    """Apply the changes. A run that is under way takes them up before its next model call or effect."""
    if session.type == SessionType.SUBAGENT:
        raise Conflict("A subagent's settings come from its parent.")
    if (model := changes.get("model")) and model != session.model:
        catalog.require_usable(model, user.is_staff)
    if level := changes.get("permission_level"):
        require_right_to(user, session.execution_mode, level)
    with changing(session) as (tx, session):
        before = _run_settings(session)
        hosts_before = {*session.allowed_hosts}
        is_lowered = session.permission_level in _levels_above(level or session.permission_level)
        if (title := clean_title(changes.get("title") or "")) and title != session.title:
            session.title = title
            indexing.start_again(tx, session)
        session.token_budget = changes.get("token_budget", session.token_budget)
        session.effort = changes.get("effort", session.effort) or ""
        if model and model != session.model:
            _change_model(tx, session, model)
        if level and level != session.permission_level:
            _change_level(tx, session, level)
        if _run_settings(session) != before:
            session.settings_version += 1
            # A workflow gives its new agents what their parent has.
            scripts = session.children.filter(runs_script=True)
            scripts.update(settings_version=F("settings_version") + 1, **_run_settings(session))
        if (kept := changes.get("grants")) is not None:
            session.grants = [grant for grant in session.grants if grant in kept]
        if (hosts := changes.get("allowed_hosts")) is not None:
            approvals.set_allowed_hosts(tx, session, user, hosts)
        if is_lowered or hosts_before - {*session.allowed_hosts}:
            _stop_processes(tx, session)
        if is_lowered:
            _lower_side_tasks(tx, session)
        _announce(tx, session)
    return session


def _announce(tx: Tx, session: Session) -> None:
    settings = {
        "title": session.title,
        "model": session.model,
        "effort": session.effort or None,
        "permissionLevel": session.permission_level,
        "tokenBudget": session.token_budget,
        "allowedHosts": session.allowed_hosts,
    }
    tx.emit(session, "session_updated", settings)


def _lower_side_tasks(tx: Tx, main: Session) -> None:
    higher = _levels_above(main.permission_level)
    side_tasks = main.children.filter(type=SessionType.SIDE_TASK, permission_level__in=higher)
    tx.lock(ids := list(side_tasks.values_list("id", flat=True)))
    for side_task in map(tx.session, ids):
        _change_level(tx, side_task, main.permission_level)
        side_task.settings_version += 1
        _stop_processes(tx, side_task)
        _announce(tx, side_task)


def _levels_above(level: str) -> tuple[str, ...]:
    return LEVELS[LEVELS.index(level) + 1 :]


def _run_settings(session: Session) -> dict[str, str]:
    return {"model": session.model, "effort": session.effort, "permission_level": session.permission_level}


def _change_model(tx: Tx, session: Session, model: str) -> None:
    # The old model may be gone, so subagents that had it and are given more work get the new one.
    resting = session.children.filter(type=SessionType.SUBAGENT, model=session.model).exclude(
        phase__in=ACTIVE
    )
    resting.update(model=model)
    session.model = model
    if session.waiting_for == Wait.PROVIDER:
        session.retrying = None
        wake(tx, session)


def _change_level(tx: Tx, session: Session, level: str) -> None:
    higher = _levels_above(level)
    if session.permission_level in higher:
        session.grants = []
        subagents = session.children.filter(type=SessionType.SUBAGENT, permission_level__in=higher)
        subagents.update(permission_level=level, settings_version=F("settings_version") + 1)
    elif session.permission_level == Permission.READ_ONLY:
        session.briefing = ""  # it was not offered the tools that write, so it is briefed again
    session.permission_level = level
    if level == Permission.ASK:
        readers = session.children.filter(type=SessionType.SUBAGENT, permission_level=Permission.READ_ONLY)
        # A workflow is left out, as it gets its parent's level itself.
        tx.lock(ids := list(readers.filter(runs_script=False).values_list("id", flat=True)))
        for child in map(tx.session, ids):
            ask_if_parent_does(tx, session, child, stored_briefing(child.briefing))


def _stop_processes(tx: Tx, root: Session) -> None:
    """Stop the family's background processes, which would keep the rights that they started with."""
    owners = set(commands.running_processes().filter(root_id=root.pk).values_list("session_id", flat=True))
    tx.lock(owners)
    for owner in map(tx.session, owners):
        commands.stop_processes(tx, owner, "the session's rights were lowered")
