import re

from sessions_app.common.strings import storable

TITLE_LENGTH = 40
_WORD = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")


def clean_title(text: str, length: int = TITLE_LENGTH) -> str:
    """One line of at most `length` characters, plus `...` if there were more."""
    title = ""
    for word in _WORD.finditer(text):
        title = f"{title} {word[0]}" if title else word[0]
        if len(title) > length:
            return storable(title[:length]) + "..."
    return storable(title)
