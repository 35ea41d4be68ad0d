"""Pictures and files that the user attaches, and pictures that tools give."""

import base64
import io

import pytest
from PIL import Image

from tests.support.scenarios import outputs
from tests.support.scripts import call, last, script


def picture(size=(40, 30), kind="PNG"):
    Image.new("RGB", size, "teal").save(saved := io.BytesIO(), kind)
    return saved.getvalue()


def attachment(name, media_type, content):
    return {"name": name, "media_type": media_type, "data": base64.b64encode(content).decode()}


def pictures_in(turn):
    parts = [
        part
        for message in turn.messages
        if isinstance(message["content"], list)
        for part in message["content"]
    ]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size for url in urls]


async def test_attachments_reach_the_model_in_every_later_run(api, model):
    script(model, "viewer")
    shot = attachment("shot.png", "image/png", picture((6000, 3000)))
    notes = attachment("notes.txt", "text/plain", "\ufeffcafé".encode())
    session = await api.start("[[viewer]] Look.", attachments=[shot, notes])
    await api.answer(session)
    await api.say(session, "", attachments=[attachment("b.jpg", "image/png", picture(kind="JPEG")), shot])
    await api.until(session, lambda state: state["usage"]["prompt_tokens"] == 200)
    turn = last(model, "viewer")
    assert pictures_in(turn) == [(2000, 1000), (40, 30), (2000, 1000)] and "notes.txt]\ncafé" in turn.text

    first, second = (message for message in await api.items(session, "messages") if message["role"] == "USER")
    assert first["content"] == "[[viewer]] Look."
    links = first["metadata"]["attachments"] + second["metadata"]["attachments"]
    assert [link["media_type"] for link in links] == ["image/png", "text/plain", "image/jpeg", "image/png"]
    assert links[0]["digest"] == links[3]["digest"]
    async with api.http.get(f"/api/v1/sessions/{session}/attachments/{links[1]['digest']}") as response:
        assert await response.text() == "café"


async def test_another_user_cannot_fetch_an_attachment(api, member):
    session = await api.start("Look.", attachments=[attachment("a.png", "image/png", picture())])
    [link] = (await api.items(session, "messages"))[0]["metadata"]["attachments"]
    for owner in (session, await member.start(None)):
        assert await member.status("GET", f"/sessions/{owner}/attachments/{link['digest']}") == 404


@pytest.mark.parametrize(
    "bad",
    [
        attachment("cut.png", "image/png", picture()[:40]),
        attachment("words.png", "image/png", b"words"),
        attachment("paper.pdf", "application/pdf", b"%PDF\xff\xfe"),
        {"name": "a.png", "media_type": "image/png", "data": "not base64!"},
    ],
)
async def test_an_attachment_that_cannot_be_used_is_named(api, bad):
    async with api.http.post("/api/v1/sessions", json={"prompt": "Look.", "attachments": [bad]}) as response:
        assert response.status == 422 and bad["name"] in (await response.json())["detail"]


async def test_read_file_shows_a_picture(api, model, workspace):
    (workspace / "shot.webp").write_bytes(picture(kind="WEBP"))
    await outputs(api, model, call("read_file", path="shot.webp"))
    assert pictures_in(last(model, "probe0")) == [(40, 30)]
