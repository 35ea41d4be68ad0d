"""Short ways to have agents change files, and to look at what they did."""

import itertools
import os
import stat
import subprocess
from pathlib import Path

from tests.support.scripts import call, lead, script, spawn

NUMBERS = itertools.count()


def shell(command, **more):
    return call("shell", command=command, **more)


def edit(old, new, path="note.txt"):
    return call("edit_file", path=path, old_string=old, new_string=new)


def write(path, content):
    return call("write_file", path=path, content=content)


def git(folder, *arguments, **options):
    identity = ("-c", "user.name=Tests", "-c", "user.email=tests@example.com")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, **options).decode()


def commit_all(folder):
    for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        git(folder, *arguments)


def contents(folder, without=(".git",)):
    """Each entry's mode, and its bytes or its target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and os.readlink(path)
            found[str(path.relative_to(folder))] = mode, content
    return found


async def request(client, method, path, **options):
    """The status and the body, parsed if it is JSON."""
    async with client.http.request(method, f"/api/v1{path}", **options) as response:
        is_json = response.content_type == "application/json"
        return response.status, await (response.json() if is_json else response.read())


async def undo(client, session, **body):
    return await request(client, "POST", f"/sessions/{session}/undo", json=body)


async def download(client, session, what):
    status, body = await request(client, "GET", f"/sessions/{session}/{what}")
    assert status == 200, body
    return body


async def changed(client, session):
    return sorted(change["path"] for change in await client.items(session, "file-changes"))


async def children_of(client, session):
    return [execution["child_session_id"] for execution in await client.items(session, "subagents")]


async def solo(client, model, *calls, **options):
    """Starts a session whose own agent makes these calls, a round each."""
    script(model, "solo", *calls)
    return await client.start(f"[[solo:{next(NUMBERS)}]]", **options)


async def family(client, model, *tasks, **options):
    """A finished session and its children, of which each made one list of calls."""
    for number, calls in enumerate(tasks):
        script(model, f"child{number}", *calls)
    lead(model, *(spawn(f"child{number}") for number in range(len(tasks))))
    session = await client.start("[[lead]]", **options)
    await client.answer(session)
    return session, await children_of(client, session)


async def in_database(server, code):
    """What Python prints, run with the server's models at hand."""
    done = await server.command("shell", "-v", "0", "-c", f"from sessions_app.models import *\n{code}")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
