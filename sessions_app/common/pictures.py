"""Pictures in the one form that is stored, crosses to a runner and is sent to models."""

import base64
import io
from typing import Literal

from typing_extensions import TypedDict

LARGEST_FILE = 32 << 20
MOST_PIXELS = 100_000_000
LONGEST_SIDE = 2000
LARGEST_SENT = 3 << 20  # before base64
FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
SIGNATURES = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


class Picture(TypedDict):
    type: Literal["picture"]
    media_type: str
    data: str  # base64
    width: int
    height: int


class BadPicture(ValueError):
    """Its message says why the picture cannot be used."""


def looks_like_picture(start: bytes) -> bool:
    """Whether a file that begins with these bytes is a PNG, JPEG, GIF or WebP."""
    return start.startswith(SIGNATURES) or (start[:4], start[8:12]) == (b"RIFF", b"WEBP")


def load_picture(content: bytes) -> Picture:
    """Check a picture, and scale it down if a provider would refuse it. This is slow: call it on a thread."""
    from PIL import Image, ImageOps

    if len(content) > LARGEST_FILE:
        raise BadPicture(f"it is larger than {LARGEST_FILE >> 20} MiB")
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise BadPicture(f"it has more than {MOST_PIXELS:,} pixels")
            opened.load()
            kind, size = "JPEG" if opened.format == "MPO" else str(opened.format), opened.size
            is_plain = not getattr(opened, "is_animated", False) and opened.getexif().get(0x112, 1) == 1
            if not is_plain or max(size) > LONGEST_SIDE or len(content) > LARGEST_SENT:
                image = ImageOps.exif_transpose(opened).convert("RGBA")
                image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
                for kind in ("JPEG",) if opened.format in ("JPEG", "MPO") else ("PNG", "JPEG"):
                    flat.save(saved := io.BytesIO(), kind, quality=80)
                    content, size = saved.getvalue(), flat.size
                    if len(content) <= LARGEST_SENT:
                        break
    except BadPicture:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise BadPicture("it is damaged, or is not a PNG, JPEG, GIF or WebP") from error
    data = base64.b64encode(content).decode()
    return Picture(
        type="picture", media_type=f"image/{kind.lower()}", data=data, width=size[0], height=size[1]
    )
