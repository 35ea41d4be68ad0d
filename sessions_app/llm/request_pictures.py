"""What pictures weigh in a request, how many one may hold, and the words for those that are left out."""

from sessions_app.common.pictures import Picture
from sessions_app.llm.types import Part, TextPart
from sessions_app.llm.wire import BYTES_PER_TOKEN

# Under the limits of a request to Anthropic (100 pictures, 32 MB) and to OpenAI (1,500 pictures, 50 MB).
MOST_PICTURES = 40
MOST_BYTES = 16 << 20  # of base64
CLAUDE_PATCH, OTHER_PATCH = 28, 32  # a model reads a square of this many pixels a side as one token
CANNOT_SEE = "this model cannot see it"
TOO_MANY = "the request has no room for more pictures. Open it again if you need it"


def picture_size(picture: Picture, patch: int = CLAUDE_PATCH) -> int:
    """How many bytes of text cost as many tokens as the picture."""
    return -(-picture["width"] // patch) * -(-picture["height"] // patch) * BYTES_PER_TOKEN


def data_url(picture: Picture) -> str:
    return f"data:{picture['media_type']};base64,{picture['data']}"


def pictures_in(parts: list[Part]) -> list[Picture]:
    return [part for part in parts if part["type"] == "picture"]


def in_words(parts: list[Part], reason: str) -> list[Part]:
    """The parts, with each picture replaced by a note that gives the reason."""
    return [_note(part, reason) if part["type"] == "picture" else part for part in parts]


def within_limits(parts: list[Part]) -> list[Part]:
    """The parts of one message, with the pictures that no request could hold replaced by notes."""
    count = size = 0
    kept: list[Part] = []
    for part in parts:
        if part["type"] == "picture":
            count, size = count + 1, size + len(part["data"])
            part = part if count <= MOST_PICTURES and size <= MOST_BYTES else _note(part, TOO_MANY)
        kept.append(part)
    return kept


def _note(picture: Picture, reason: str) -> TextPart:
    size = f"{picture['width']}x{picture['height']}"
    return TextPart(type="text", text=f"\n[A picture of {size} pixels is left out: {reason}.]\n")
