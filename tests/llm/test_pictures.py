import base64
import contextlib
import io
import json
import random
from itertools import pairwise

import pytest
from PIL import Image

from sessions_app.common.pictures import LARGEST_SENT, BadPicture, load_picture
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.request_pictures import CANNOT_SEE, MOST_PICTURES, TOO_MANY
from sessions_app.llm.types import Endpoint, Overflow, Turn, text_parts
from tests.llm.support import SERVERS, URL, answer_in, asking, body_of, picture

formats = pytest.mark.parametrize("format", SERVERS)


def read_pictures(conversation, *pictures):
    """Add a round with one call for each picture."""
    calls = [
        {"id": f"c{conversation.size}_{n}", "name": "read", "arguments": "{}"} for n in range(len(pictures))
    ]
    conversation.append(Turn("assistant", [], calls))
    for call, shown in zip(calls, pictures, strict=True):
        conversation.append(Turn("tool", [*text_parts("a.png"), shown], tool_call_id=call["id"]))
    return conversation


def three_pictures(endpoint):
    conversation = Conversation(endpoint, "", [])
    conversation.append(Turn("user", [*text_parts("Look"), picture(data="USER")]))
    return read_pictures(conversation, picture(data="OLD1"), picture(data="NEW2"))


def shown_in(body):
    return [name for name in ("USER", "OLD1", "NEW2") if name in str(body)]


@formats
def test_pictures_of_users_and_of_tools_are_sent(format):
    assert shown_in(body_of(three_pictures(Endpoint(format, "model", URL, "")))) == ["USER", "OLD1", "NEW2"]


def test_chat_completions_gets_a_rounds_pictures_after_its_last_result():
    messages = body_of(three_pictures(Endpoint("chat", "model", URL, "")))["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "tool", "user"]
    assert [part["type"] for part in messages[-1]["content"]] == ["text", "image_url"] * 2


@formats
@pytest.mark.parametrize(("name", "tokens"), [("claude-x", 1296), ("model", 1024)])
def test_a_picture_weighs_its_tokens_and_not_its_bytes(format, name, tokens):
    conversation = asking(Endpoint(format, name, URL, ""))
    before = conversation.size
    read_pictures(conversation, picture(1000, 1000, "A" * 2_000_000))
    assert 0 < (conversation.size - before) // 4 - tokens < 120


@formats
def test_a_model_known_not_to_see_is_told_in_words(format):
    body = body_of(three_pictures(Endpoint(format, "model", URL, "", sees_pictures=False)))
    assert shown_in(body) == [] and str(body).count(CANNOT_SEE) == 3


@formats
@pytest.mark.parametrize(
    ("status", "message", "is_remembered"),
    [
        (400, "Invalid content type. image_url is only supported by certain models.", True),
        (404, "No endpoints found that support image input", True),
        (500, "image input is not supported - hint: you may need to provide the mmproj", True),
        (400, "messages[1].content must be a string", False),
        (400, "Unsupported image format", False),
        (413, "Too large", False),
    ],
)
async def test_a_model_that_refuses_pictures_is_told_in_words(
    llm, provider, format, status, message, is_remembered
):
    provider.streams(*answer_in(format, "ok"))
    provider.refuses(shown_in, message, status)
    await llm.complete(conversation := three_pictures(provider.endpoint(format)))
    assert str(provider.bodies[-1]).count(CANNOT_SEE) == 3
    provider.bodies.clear()
    await llm.complete(conversation)
    assert len(provider.bodies) == 1
    await llm.complete(three_pictures(provider.endpoint(format)))
    assert (len(provider.bodies) == 2) == is_remembered


@formats
async def test_a_server_that_takes_few_pictures_gets_the_latest(llm, provider, format):
    provider.streams(*answer_in(format, "ok"))
    provider.refuses(
        lambda body: len(shown_in(body)) > 2, "At most 2 image(s) may be provided in one prompt."
    )
    await llm.complete(three_pictures(provider.endpoint(format)))
    assert shown_in(provider.bodies[-1])[-1:] == ["NEW2"] and TOO_MANY in str(provider.bodies[-1])


async def test_an_overflow_is_left_to_compaction(llm, provider):
    provider.refuses(shown_in, "prompt is too long")
    with pytest.raises(Overflow):
        await llm.complete(three_pictures(provider.endpoint()))


@formats
@pytest.mark.parametrize(("size", "at_once"), [(8, 1), (8, 150), (4 << 20, 1)])
def test_the_oldest_pictures_give_way_now_and_then(format, size, at_once):
    conversation, counts = asking(Endpoint(format, "model", URL, "")), []
    for _ in range(120 // at_once + 1 if size == 8 else 9):
        read_pictures(conversation, *[picture(data="A" * size)] * at_once)
        counts.append(conversation.request.body().count(b"image/png"))
    assert 0 < min(counts) <= max(counts) <= MOST_PICTURES and TOO_MANY in json.dumps(body_of(conversation))
    assert sum(after <= before for before, after in pairwise(counts)) <= len(counts) // 3


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def opened(loaded):
    return Image.open(io.BytesIO(base64.b64decode(loaded["data"])))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_small_picture_is_kept_as_it_is(kind):
    loaded = load_picture(content := saved(Image.new("RGB", (30, 20), "red"), kind))
    assert loaded == picture(30, 20, base64.b64encode(content).decode()) | {
        "media_type": f"image/{kind.lower()}"
    }


def test_a_large_picture_is_brought_within_the_limits():
    noise = Image.frombytes("RGB", (2100, 1050), random.Random(0).randbytes(2100 * 1050 * 3))
    loaded = load_picture(saved(noise, "PNG", compress_level=0))
    assert (loaded["width"], loaded["height"]) == opened(loaded).size == (2000, 1000)
    assert loaded["media_type"] == "image/jpeg" and len(loaded["data"]) <= LARGEST_SENT * 4 // 3


def test_a_photo_is_turned_upright_and_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (30, 20), colour) for colour in ("red", "blue"))
    (exif := Image.Exif())[0x112] = 6
    assert opened(load_picture(saved(red, "JPEG", exif=exif))).size == (20, 30)
    still = opened(load_picture(saved(red, "GIF", save_all=True, append_images=[blue])))
    assert (still.format, still.getpixel((0, 0))) == ("PNG", (255, 0, 0))


@pytest.mark.parametrize("content", [b"", b"GIF89a", saved(Image.new("L", (9, 9)), "BMP")], ids=len)
def test_what_is_no_picture_is_refused(content):
    with pytest.raises(BadPicture, match="damaged"):
        load_picture(content)


def test_a_png_loses_only_an_optional_chunk_whose_checksum_is_wrong():
    whole = saved(Image.new("RGB", (30, 20), "red"), "PNG")
    after_header = whole.index(b"IDAT") - 4
    damaged = whole[:after_header] + b"\0\0\0\1sRGB\0" + b"oops" + whole[after_header:]
    assert load_picture(damaged) == load_picture(whole)


def test_sixteen_bits_keep_their_shade_when_scaled():
    loaded = load_picture(saved(Image.new("I;16", (2100, 10), 0x8000), "PNG"))
    assert opened(loaded).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_damaged_file_is_a_picture_or_is_refused(kind):
    dice, whole = random.Random(kind), saved(Image.linear_gradient("L").resize((40, 40)), kind)
    for _ in range(100):
        content = bytearray(whole[: dice.randint(len(whole) // 2, len(whole) * 2)])
        content[dice.randrange(len(content))] = dice.randrange(256)
        with contextlib.suppress(BadPicture):
            assert max(opened(load_picture(bytes(content))).size) <= 2000
