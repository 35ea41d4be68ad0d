"""Pictures in the one form that is stored, crosses to a runner and is sent to models."""

import base64
import io
import zlib
from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

LARGEST_FILE = 32 << 20
MOST_PIXELS = 64_000_000  # which take 256 MB once decoded
LONGEST_SIDE = 2000  # Anthropic's limit in a request with more than 20 pictures
LARGEST_SENT = 3 << 20  # 4 MiB as base64, under Anthropic's 5 MB
FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
SIGNATURES = (_PNG_SIGNATURE, b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
_ORIENTATION_TAG = 0x112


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
    from PIL import Image

    if len(content) > LARGEST_FILE:
        raise BadPicture(f"it is larger than {LARGEST_FILE >> 20} MiB")
    if content.startswith(_PNG_SIGNATURE):
        content = _without_damaged_extras(content)
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:
                raise BadPicture(f"it has more than {MOST_PIXELS:,} pixels")
            opened.load()
            kind, size = "JPEG" if opened.format == "MPO" else str(opened.format), opened.size
            is_upright = opened.getexif().get(_ORIENTATION_TAG, 1) == 1
            is_plain = is_upright and not getattr(opened, "is_animated", False)
            if not is_plain or max(size) > LONGEST_SIDE or len(content) > LARGEST_SENT:
                content, kind, size = _redrawn(opened, ("JPEG",) if kind == "JPEG" else ("PNG", "JPEG"))
    except BadPicture:
        raise
    except Image.DecompressionBombError as error:
        raise BadPicture(f"it has more than {MOST_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise errors of many types for damaged files
        raise BadPicture("it is damaged, or is not a PNG, JPEG, GIF or WebP") from error
    data = base64.b64encode(content).decode()
    return Picture(
        type="picture", media_type=f"image/{kind.lower()}", data=data, width=size[0], height=size[1]
    )


def _without_damaged_extras(png: bytes) -> bytes:
    """Leave out optional chunks whose checksum is wrong, as viewers do. Pillow would refuse the file."""
    kept, start = bytearray(_PNG_SIGNATURE), len(_PNG_SIGNATURE)
    while (end := start + 12 + int.from_bytes(png[start : start + 4])) <= len(png):
        chunk, start = png[start:end], end  # a length, a type, the data, and a checksum of type and data
        is_optional = chunk[4:5].islower()
        if not is_optional or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
    return bytes(kept) + png[start:]


def _redrawn(opened: "PillowImage", kinds: tuple[str, ...]) -> tuple[bytes, str, tuple[int, int]]:
    """The first frame, upright, scaled down and on white, in the first of these formats that fits."""
    from PIL import Image, ImageOps

    if opened.mode.startswith("I"):  # of 16 bits, which converting would clip to white
        opened = opened.point(lambda value: value / 256).convert("L")
    image = opened.convert("RGBA" if opened.has_transparency_data else "RGB")  # which scales faster
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image = ImageOps.exif_transpose(image)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    for kind in kinds:
        flat.save(saved := io.BytesIO(), kind, quality=80, compress_level=3)
        if saved.tell() <= LARGEST_SENT:
            return saved.getvalue(), kind, flat.size
    raise BadPicture(f"it cannot be brought under {LARGEST_SENT >> 20} MiB")
