"""One session as a person has it open in `chat` or an editor. Its methods use the database."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import orjson

from sessions_app.actions import requests
from sessions_app.actions.attachments import Upload
from sessions_app.common.errors import NotFound
from sessions_app.common.strings import Json
from sessions_app.models import Message, Mode, Permission, Session
from sessions_app.store.frames import frame_of

from .runtime import Runtime
from .session_choice import SessionOptions


@dataclass
class OpenConversation:
    runtime: Runtime
    folder: str
    options: SessionOptions
    session_id: int | None = None  # a session is made only once it is needed
    attachments: list[Upload] = field(default_factory=list)  # for the next message
    unconfirmed: Callable[[], str] | None = None  # what /confirm will do
    level_after_plan: str = Permission.READ_WRITE

    def session(self) -> Session:
        """The session as it is now."""
        user = self.runtime.user
        if self.session_id is None:
            self.session_id = requests.create_session(user, workspace=self.folder, **self.options.given()).pk
        if not (session := Session.objects.filter(pk=self.session_id).first()):
            raise NotFound("The session was deleted.")
        return session

    def ready_session(self) -> Session:
        """The session, with a worker for whatever it is asked next."""
        self.runtime.take_up(self.session())
        return self.session()

    def switch_to(self, session: Session | None) -> None:
        """Go on in another session, or in a new one."""
        self.session_id, self.unconfirmed, self.level_after_plan = None, None, Permission.READ_WRITE
        if session:
            self.session_id = session.pk
            self.folder = session.workspace if session.execution_mode == Mode.CLOUD else self.folder

    def send(self, text: str, event_id: str, uploads: Sequence[Upload] = ()) -> Session:
        session = requests.send_message(self.ready_session(), text, event_id, [*self.attachments, *uploads])
        self.attachments, self.unconfirmed = [], None
        return session


def history_frames(session: Session, most: int | None = None) -> list[Json]:
    """The frames of a session's last messages, up to its `seq`. Unlike live ones, they have `reasoning`."""
    latest = list(Message.objects.shown().filter(session=session, seq__lte=session.seq).reverse()[:most])
    return [orjson.loads(frame_of(row).text) | {"reasoning": row.reasoning} for row in reversed(latest)]
