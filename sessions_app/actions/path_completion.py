"""Completing `@` with the files of a session's workspace, on the server or through its runner."""

from sessions_app.common.strings import storable
from sessions_app.models import Session

from .changes import ask_workspace

LONGEST_TEXT = 500


def complete_path(session: Session, text: str) -> list[str]:
    """The few paths that best match what has been typed."""
    return ask_workspace(session, "matching_paths", {"text": storable(text[:LONGEST_TEXT])})
