"""The pictures and text files that go with messages. A session and its children store each once."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

from sessions_app.common.errors import Rejected, TooLarge
from sessions_app.common.pictures import BadPicture, load_picture, looks_like_picture
from sessions_app.common.strings import storable, to_json
from sessions_app.common.titles import clean_title
from sessions_app.llm.types import Part, TextPart
from sessions_app.models import Attachment, Message, Session
from sessions_app.models.formats import AttachmentLink

MOST_CHARACTERS = 1_000_000  # in the text files of one message
LONGEST_NAME = 200


class Upload(TypedDict):
    name: str
    media_type: str
    data: str  # base64


class NamedPart(NamedTuple):
    name: str
    part: Part


def read_uploads(uploads: Iterable[Upload]) -> list[NamedPart]:
    """Check what a user has attached, and scale its pictures. This is slow, so hold no lock."""
    parts = [_read(clean_title(upload["name"], LONGEST_NAME) or "attachment", upload) for upload in uploads]
    if sum(len(part["text"]) for _, part in parts if part["type"] == "text") > MOST_CHARACTERS:
        raise TooLarge(
            f"The text files attached to a message may have {MOST_CHARACTERS:,} characters in all."
        )
    return parts


def _read(name: str, upload: Upload) -> NamedPart:
    try:
        content = base64.b64decode("".join(upload["data"].split()), validate=True)
    except ValueError:
        raise Rejected(f"The data of the attachment {name} is not base64.") from None
    is_called_picture = (
        upload["media_type"].lower().startswith("image/") and "svg" not in upload["media_type"]
    )
    try:
        if is_called_picture or looks_like_picture(content):
            return NamedPart(name, load_picture(content))
        return NamedPart(name, TextPart(type="text", text=storable(content.decode("utf-8-sig"))))
    except BadPicture as error:
        raise Rejected(f"The picture {name} cannot be used: {error}.") from None
    except UnicodeDecodeError:
        raise Rejected(f"The attachment {name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP.") from None


def attach(session: Session, message: Message, parts: Sequence[NamedPart]) -> None:
    """Store the parts, and name them in a message that is not saved yet."""
    if not parts:
        return
    links, rows = [], []
    for name, part in parts:
        digest = hashlib.blake2b(to_json(part).encode(), digest_size=16).hexdigest()
        media_type = part["media_type"] if part["type"] == "picture" else "text/plain"
        links.append(AttachmentLink(name=name, media_type=media_type, digest=digest))
        rows.append(Attachment(main_id=session.main_id, digest=digest, part=part))
    Attachment.objects.bulk_create(rows, ignore_conflicts=True)
    message.metadata["attachments"] = links
    message.attached = [part for _, part in parts]


def load_attachments(session: Session, messages: Iterable[Message]) -> None:
    """Fill in `attached` for those of a session's messages that have any."""
    if not (wanting := [message for message in messages if "attachments" in message.metadata]):
        return
    digests = {link["digest"] for message in wanting for link in message.metadata["attachments"]}
    stored = Attachment.objects.filter(main_id=session.main_id, digest__in=digests)
    parts = dict(stored.values_list("digest", "part"))
    for message in wanting:
        message.attached = [parts[link["digest"]] for link in message.metadata["attachments"]]
