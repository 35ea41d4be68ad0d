"""What a hostile or careless member makes, and running as a user whom permissions bind."""

import asyncio
import io
import json
import os
import socket
import subprocess
import zipfile
from contextlib import contextmanager

import aiohttp

from sessions_app.workspace.files.trees import remove_tree
from tests.support.scripted_model import Call
from tests.support.services import scratch_folder, unprivileged

HANG_GIT = "git init -q; echo x > .gitignore; touch x; mkfifo .git/index"
DEEPLY_NESTED_CALL = Call("shell", '{"command": "true", "more": ' + "[" * 252 + "]" * 252 + "}")
ODD_TREES = {
    "long path": "n=$(printf 'd%.0s' $(seq 200)); for _ in $(seq 22); do mkdir $n; cd $n; done; echo end >f",
    "deep folders": "d=$(printf 'd/%.0s' $(seq 1100)); mkdir -p $d; echo end >$d/f",
    "read-only folders": "mkdir -p a/b; echo end >a/b/f; chmod 555 a/b a",
    "unreadable": "mkdir -p a/b; echo end >a/b/f; chmod 0 a/b/f a/b; chmod 600 a",
}


def make_tree(folder, kind):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["bash", "-ec", ODD_TREES[kind]], cwd=folder, check=True)


@contextmanager
def as_ordinary_user():
    """Gives a new folder. Inside the block this process is not root, to which permissions mean nothing."""
    folder, user = scratch_folder("retinue-trees-"), unprivileged().get("user")
    if user:
        os.setresuid(user, user, 0)
    try:
        yield folder
    finally:
        if user:
            os.setresuid(0, 0, 0)
        remove_tree(folder)


async def stalled_subscriber(client, session):
    """A WebSocket that subscribes to a session, and then never reads."""
    command = json.dumps({"type": "subscribe", "sessionId": session, "data": {"afterSeq": 0}}).encode()
    handshake = (
        "GET /ws/ HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\nSec-WebSocket-Version: 13\r\n"
        f"Authorization: Bearer {client.token}\r\n\r\n"
    )
    loop, raw = asyncio.get_running_loop(), socket.socket()
    raw.setblocking(False)
    await loop.sock_connect(raw, ("127.0.0.1", client.server.port))
    await loop.sock_sendall(raw, handshake.encode())
    assert b" 101 " in await loop.sock_recv(raw, 4096)
    await loop.sock_sendall(raw, bytes([0x81, 0x80 | len(command), 0, 0, 0, 0]) + command)
    return raw


async def upload_huge_skills(client, count, **fields):
    """Start a session in a project whose skills each have 60 KB of YAML for a name."""
    skill, data = "---\ndescription: A skill.\nname: [" + "a," * 30_000 + "a]\n---\n", io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README.md", "A project.\n")
        for number in range(count):
            archive.writestr(f".claude/skills/skill-{number}/SKILL.md", skill)
    form = aiohttp.FormData({"prompt": "Hello"} | fields)
    form.add_field("archive", data.getvalue(), filename="project.zip")
    async with client.http.post("/api/v1/sessions/from-archive", data=form) as response:
        assert response.status == 201, await response.text()
        return (await response.json())["id"]
