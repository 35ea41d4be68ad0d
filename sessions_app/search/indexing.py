"""Keeps the search index up to date. That is done later and in bulk, so it costs a round nothing."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from sessions_app.models import ACTIVE, Message, Role, Session
from sessions_app.models.search_texts import NUMBER_BITS, SearchText
from sessions_app.store.rows import in_pages
from sessions_app.store.tx import Tx, transact

from .engines import stored_form
from .search_terms import tokens_of

# PostgreSQL counts a text's tokens only up to 16,383. A piece ends between two words if it can.
PIECE = re.compile(r".{1,16000}(?!\w)|.{1,16000}", re.DOTALL)
# These bound one transaction, as the sessions' own writes wait for it.
SESSIONS_AT_ONCE, CHARACTERS_AT_ONCE = 50, 100_000
RESTING_AFTER = timedelta(minutes=1)


def index_for(user_id: int) -> None:
    """Index all that the user's sessions have said so far."""
    behind = list(_behind().filter(user_id=user_id).values_list("id", "parent_id"))
    for start in range(0, len(behind), SESSIONS_AT_ONCE):
        while not _index(behind[start : start + SESSIONS_AT_ONCE]):
            pass


def index_some_resting() -> bool:
    """Index a few sessions that nobody is using. Returns whether there were any."""
    resting = _behind().exclude(phase__in=ACTIVE).filter(active_at__lt=timezone.now() - RESTING_AFTER)
    if some := list(resting.values_list("id", "parent_id")[:SESSIONS_AT_ONCE]):
        _index(some)
    return bool(some)


def start_again(tx: Tx, session: Session) -> None:
    """Forget what is indexed of the session's family, after its title or its past has changed."""
    tx.lock([session.main_id])
    tx.flush(Session)
    SearchText.objects.filter(main_id=session.main_id).delete()
    Session.objects.filter(Q(pk=session.main_id) | Q(parent_id=session.main_id)).update(unindexed_from=0)
    for member in tx.sessions.values():
        if member.main_id == session.main_id:
            member.unindexed_from = 0


def _behind() -> QuerySet[Session]:
    return Session.objects.filter(unindexed_from__isnull=False)


def _index(sessions: Sequence[tuple[int, int | None]]) -> bool:
    """Index what one transaction may of these sessions, given with their parents. True if that was all."""
    said: dict[int, list[str]] = defaultdict(list)
    room = CHARACTERS_AT_ONCE
    with transact(*{pk for pair in sessions for pk in pair if pk}) as tx:
        for session in filter(None, (tx.sessions.get(pk) for pk, _ in sessions)):
            if session.unindexed_from is not None and room > 0:
                texts = _take_unindexed(session, room)
                said[session.main_id] += texts
                room -= sum(map(len, texts))
        _append({main_id: texts for main_id, texts in said.items() if texts})
    return room > 0


def _take_unindexed(session: Session, room: int) -> list[str]:
    """Return the session's next texts, about `room` characters of them, and move its mark past them."""
    texts = [session.title] if session.unindexed_from == 0 and not session.parent_id else []
    messages = Message.objects.filter(session_id=session.pk, seq__gte=session.unindexed_from or 0)
    spoken = messages.exclude(role=Role.TOOL).exclude(content="").order_by("seq")
    session.unindexed_from = None
    for seq, content in () if session.rewound_by else in_pages(spoken.values_list("seq", "content"), 100):
        texts.append(content)
        if (room := room - len(content)) <= 0:
            session.unindexed_from = (seq or 0) + 1
            break
    return texts


def _append(said: dict[int, list[str]]) -> None:
    """Add texts to each main session's last piece, and begin new pieces as that fills."""
    last_ids = SearchText.objects.filter(main_id__in=said).values("main_id").annotate(last=Max("id"))
    last_pieces = SearchText.objects.filter(pk__in=[row["last"] for row in last_ids])
    last = {pk >> NUMBER_BITS: (pk, [text]) for pk, text in last_pieces.values_list("id", "text")}
    last_pieces.delete()
    rows = []
    for main_id, texts in said.items():
        first_id, earlier = last.get(main_id, (main_id << NUMBER_BITS, []))
        for pk, text in enumerate(PIECE.findall("\n".join([*earlier, *texts])), first_id):
            rows.append(SearchText(pk=pk, main_id=main_id, text=text, tokens=stored_form(tokens_of(text))))
    SearchText.objects.bulk_create(rows)
