"""A transaction in which actions change locked rows as plain objects, and which writes them in bulk."""

import contextlib
import fcntl
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

import orjson
from django.conf import settings
from django.db import connection, models, transaction
from django.utils import timezone

from sessions_app.common.errors import NotFound
from sessions_app.common.strings import Json, to_json
from sessions_app.models import Event, Message, Session

from .outbox import Outbox
from .rows import table

Part = TypeVar("Part")
_thread_turn = threading.Lock()


class Tx:
    """Call `flush` before any ORM query that must see what this transaction has changed."""

    def __init__(self) -> None:
        self.now = timezone.now()
        self.outbox = Outbox()
        self.sessions: dict[int, Session] = {}
        self.before_commit: list[Callable[[], None]] = []
        self._tracked: dict[type[models.Model], list[tuple[Any, Json]]] = defaultdict(list)
        self._new: dict[type[models.Model], list[Any]] = defaultdict(list)
        self._parts: dict[Any, Any] = {}

    def lock(self, ids: Iterable[int]) -> None:
        """Ids must include each subagent's parent, which has the lower id and so is locked first."""
        if missing := set(ids) - self.sessions.keys():
            sessions = table(Session)
            locking = "ORDER BY id FOR NO KEY UPDATE" if sessions.postgres else ""
            for session in self.track(sessions.select("id", missing, locking)):
                self.sessions[session.pk] = session

    def session(self, session_id: int) -> Session:
        if session_id not in self.sessions:
            self.lock([session_id])
        try:
            return self.sessions[session_id]
        except KeyError:
            raise NotFound("No such session.") from None

    def root(self, session: Session) -> Session:
        return self.sessions[session.root_id]

    def part(self, kind: Callable[["Tx"], Part]) -> Part:
        """The one `kind(tx)` that all the actions in this transaction share."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        return self._parts[kind]

    def track(self, rows: list[Any]) -> list[Any]:
        """Whatever is changed in these rows from now on is saved."""
        for row in rows:
            self._tracked[type(row)].append((row, _snapshot(row)))
        return rows

    def insert(self, rows: Sequence[models.Model]) -> None:
        """Save rows of one model now, for their ids, and track them."""
        if rows:
            table(type(rows[0])).insert(rows)
            self.track(list(rows))
            self.sessions.update((row.pk, row) for row in rows if isinstance(row, Session))

    def add(self, row: models.Model) -> None:
        """Save a new row at the next flush, after which changes to it are not saved."""
        self._new[type(row)].append(row)

    def show(self, session: Session, row: Message | Event) -> None:
        """Store `row` as the session's next frame."""
        session.seq = row.seq = session.seq + 1
        if session.unindexed_from is None and isinstance(row, Message):
            session.unindexed_from = row.seq
        self.add(row)
        self.outbox.stored.append((session.user_id, row))

    def emit(self, session: Session, kind: str, data: Json) -> None:
        self.show(session, table(Event).new(session_id=session.pk, type=kind, data=data))

    def flush(self, *only: type[models.Model]) -> None:
        """Save the rows of those models, or of all."""
        for model in only or list(self._new):
            if rows := self._new.pop(model, None):
                table(model).insert(rows)
        for model in only or self._tracked:
            dirty: list[Any] = []
            changed: set[str] = set()
            for row, saved in self._tracked.get(model, ()):
                current = _snapshot(row)
                if current != saved:
                    changed.update(name for name, value in current.items() if saved.get(name, row) != value)
                    dirty.append(row)
                    saved.update(current)
            changed.intersection_update(table(model).columns)
            # One statement serves all the rows that have the changed columns loaded.
            alike = defaultdict(list)
            for row in dirty:
                alike[frozenset(changed.intersection(row.__dict__))].append(row)
            for columns, rows in alike.items():
                table(model).update(rows, columns)


def _snapshot(row: models.Model) -> Json:
    fields = row.__dict__.copy()
    for name in table(type(row)).json_columns:
        if fields.get(name):  # it may be changed in place
            fields[name] = orjson.loads(to_json(fields[name]))
        elif fields.get(name) is not None:
            fields[name] = fields[name].copy()
    return fields


@cache
def _turn_file() -> int:
    return os.open(settings.HOME / "write.lock", os.O_CREAT | os.O_RDWR, 0o600)


@contextlib.contextmanager
def _sqlite_turn() -> Iterator[None]:
    """SQLite's own wait for its write lock polls ever more slowly, so a busy worker would starve the rest."""
    with _thread_turn:
        fcntl.flock(_turn_file(), fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(_turn_file(), fcntl.LOCK_UN)


@contextlib.contextmanager
def transact(*locked: int, send: Callable[[Outbox], None] = Outbox.send) -> Iterator[Tx]:
    """Lock those sessions, commit what the block changes, and then announce it."""
    with _sqlite_turn() if connection.vendor == "sqlite" else contextlib.nullcontext(), transaction.atomic():
        tx = Tx()
        tx.lock(locked)
        yield tx
        tx.flush()
        for finish in tx.before_commit:
            finish()
    send(tx.outbox)


@contextlib.contextmanager
def changing(session: Session) -> Iterator[tuple[Tx, Session]]:
    """A transaction, with the session as it stands under its lock."""
    with transact(session.root_id, session.pk) as tx:
        yield tx, tx.session(session.pk)
