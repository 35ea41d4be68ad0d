"""What people and their programs ask of a session, through any interface. Each is one transaction."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth.models import User
from django.db import IntegrityError
from django.db.models import Q

from sessions_app.common.errors import Conflict, Forbidden, NotFound, Rejected, TooLarge
from sessions_app.common.strings import storable
from sessions_app.common.titles import clean_title
from sessions_app.models import Message, Mode, Permission, Phase, Session, SessionType, Wait
from sessions_app.resources import catalog
from sessions_app.resources.server_folders import managed_folder, new_workspace
from sessions_app.store.frames import frame_text
from sessions_app.store.layer import user_group
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx, changing, transact
from sessions_app.workspace.files.trees import remove_tree

from . import ending, runner
from .allowed_hosts import checked_entries
from .attachments import NamedPart, Upload, read_uploads
from .forks import copy_history
from .messages import receive
from .rewound_history import require_none_underway
from .scheduling import revoke, wake
from .settings import require_right_to

MAX_MESSAGE_CHARACTERS = 4_000_000
MAX_PATH_CHARACTERS = 4096
INHERITED = (
    "user_id",
    "workspace",
    "computer",
    "execution_mode",
    "permission_level",
    "model",
    "effort",
    "unattended",
)


def find_session(user_id: int, session_id: int) -> Session:
    """Another user's session is as absent as one that never was."""
    found = table(Session).select("id", [session_id]) if 0 < session_id < 2**63 else []
    if not found or found[0].user_id != user_id:
        raise NotFound("No such session.")
    return found[0]


def create_session(
    user: User,
    *,
    prompt: str | None = None,
    title: str | None = None,
    workspace: str | None = None,
    execution_mode: str = Mode.CLOUD,
    permission_level: str = Permission.READ_WRITE,
    model: str | None = None,
    effort: str | None = None,
    token_budget: int | None = None,
    allowed_hosts: Sequence[str] = (),
    attachments: Sequence[Upload] = (),
    event_id: str | None = None,
    unattended: bool = False,
    result_schema: str = "",
    make_folder: Callable[[Path], None] = Path.mkdir,
) -> Session:
    """Make a main session. An `event_id` that the user has sent before gives the session made then."""
    earlier = Session.objects.filter(user=user, event_id=event_id)
    if event_id and (made := earlier.first()):
        return made
    if workspace and execution_mode == Mode.CLOUD and not user.is_staff:
        raise Forbidden("Only an admin may name a folder on the server.")
    require_right_to(user, execution_mode, permission_level)
    attached = read_uploads(attachments)
    if prompt or attached:
        _check_content(prompt or "", attached)
    session = Session(
        user=user,
        title=clean_title(title or "") or clean_title(prompt or ""),
        execution_mode=execution_mode,
        permission_level=permission_level,
        model=model or catalog.default_model(),
        effort=effort or "",
        token_budget=token_budget,
        event_id=event_id or None,
        unattended=unattended,
        allowed_hosts=checked_entries(user, execution_mode, allowed_hosts),
        tied_to=settings.TIED_WORKER,
    )
    catalog.require_usable(session.model, user.is_staff)
    if workspace or execution_mode == Mode.LOCAL:
        session.workspace = _named_workspace(workspace or ".", execution_mode)
    else:
        folder = managed_folder(session.uid)
        folder.parent.mkdir(exist_ok=True)
        make_folder(folder)
        session.workspace, session.owns_workspace = str(folder), True
    try:
        with transact() as tx:
            tx.insert([session])
            if prompt or attached:
                _deliver(tx, session, prompt or "", attached=attached, result_schema=result_schema)
    except IntegrityError:
        # Two requests with one `event_id` can both pass the check above. The database lets only one through.
        if session.owns_workspace:
            remove_tree(session.workspace)
        return earlier.get()
    return session


def send_message(
    session: Session,
    content: str,
    event_id: str | None = None,
    attachments: Sequence[Upload] = (),
    result_schema: str = "",
) -> Session:
    _refuse_subagent(session, "A subagent takes messages only from its parent.")
    attached = read_uploads(attachments)
    _check_content(content, attached)
    with changing(session) as (tx, session):
        require_none_underway(session)
        if not event_id or not Message._base_manager.filter(session=session, event_id=event_id).exists():
            _deliver(tx, session, content, event_id or None, attached, result_schema)
    return session


def cancel(
    session: Session, check: Callable[[], None] | None = None, *, by_operator: bool = False
) -> Session:
    """Stop the session and its subagents. `check` runs under the session's lock, and may raise Rejected."""
    with changing(session) as (tx, session):
        if check:
            check()
        ending.cancel(tx, session, ending.BY_AN_OPERATOR if by_operator else "")
    return session


def retry(session: Session, token_budget: int | None = None) -> Session:
    """Go on from the last saved step. A session that is running only takes the new budget."""
    _refuse_subagent(session, "Only its parent can give a subagent more work.")
    with changing(session) as (tx, session):
        if session.phase in (Phase.IDLE, Phase.COMPLETED):
            raise Conflict("The session has not failed, so there is nothing to retry. Send it a message.")
        require_none_underway(session)
        if token_budget is not None:
            session.token_budget = token_budget
        if not session.is_active:
            wake(tx, session)
    return session


def create_side_task(
    main: Session, content: str, context: str = "none", event_id: str | None = None
) -> Session:
    if main.type != SessionType.MAIN:
        raise Conflict("A side task can be started only beside a main session.")
    _check_content(content)
    with changing(main) as (tx, main):
        if event_id and (made := Session.objects.filter(user_id=main.user_id, event_id=event_id).first()):
            if made.parent_id != main.pk:
                raise Conflict("Another session was started with that event_id.")
            return made
        side = Session(parent_id=main.pk, type=SessionType.SIDE_TASK, token_budget=main.token_budget)
        vars(side).update({name: getattr(main, name) for name in INHERITED})
        side.event_id = event_id or None
        side.allowed_hosts, side.grants = list(main.allowed_hosts), list(main.grants)
        tx.insert([side])
        if context == "fork":
            copy_history(tx, main, [side])
        _deliver(tx, side, content)
        tx.emit(main, "side_task_created", {"childSessionId": side.pk, "title": side.title})
    return side


def delete(session: Session) -> None:
    """Stop and remove the session with its children, and a workspace that Retinue made for it."""
    _refuse_subagent(session, "A subagent is deleted with its parent.")
    with changing(session) as (tx, session):
        family = Session.objects.filter(Q(pk=session.pk) | Q(parent=session))
        tx.lock(family.values_list("id", flat=True))
        for member in sorted(tx.sessions.values(), key=lambda member: member.pk):
            ending.cancel(tx, member)
            revoke(tx, member, stop_run=True)
        tx.flush()
        authors = [member.uid for member in tx.sessions.values()]
        if session.computer:
            runner.send_errand(tx, session, "forget", {"authors": authors})
        family.delete()
        gone = {"type": "live", "texts": [frame_text("session_deleted", session.pk, {})]}
        tx.outbox.messages.append((user_group(session.user_id), gone))
    if session.execution_mode == Mode.CLOUD:
        from sessions_app.workspace.operations.changes import discard, forget  # few commands need these

        workspace = new_workspace(session.workspace)
        if session.owns_workspace and not Session.objects.filter(workspace=session.workspace).exists():
            async_to_sync(discard)(workspace)
            remove_tree(session.workspace)
        else:
            async_to_sync(forget)(workspace, authors=authors)


def _deliver(
    tx: Tx,
    session: Session,
    content: str,
    event_id: str | None = None,
    attached: Sequence[NamedPart] = (),
    result_schema: str = "",
) -> None:
    if not session.is_active:  # the form of an answer belongs to one turn
        session.answer_rules = {"result_schema": result_schema} if result_schema else {}
    session.title = (
        session.title or clean_title(content) or clean_title(" ".join(name for name, _ in attached))
    )
    receive(tx, session, content, event_id, attached=attached)
    if session.waiting_for != Wait.PROVIDER:  # or else it is read at the next attempt, which is not hurried
        wake(tx, session)


def _named_workspace(path: str, mode: str) -> str:
    if len(path) > MAX_PATH_CHARACTERS or path != storable(path):
        raise Rejected("The workspace is not a valid path.")
    if mode == Mode.LOCAL:
        return path
    folder = os.path.expanduser(path)
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        raise Rejected(
            f"The workspace must be the absolute path of a folder on the server, and {path} is not."
        )
    resolved = Path(folder).resolve()
    if resolved.is_relative_to(settings.HOME) and settings.HOME / "workspaces" not in resolved.parents:
        raise Rejected("Retinue's data folder cannot be a workspace.")
    return str(resolved)


def _check_content(content: str, attached: Sequence[NamedPart] = ()) -> None:
    if len(content) > MAX_MESSAGE_CHARACTERS:
        raise TooLarge(f"A message may have at most {MAX_MESSAGE_CHARACTERS:,} characters.")
    if not attached and (not content or content.isspace()):
        raise Rejected("The message is empty.")


def _refuse_subagent(session: Session, why: str) -> None:
    if session.type == SessionType.SUBAGENT:
        raise Conflict(why)
