"""Steps that scenarios on real files and repositories share."""

import os
import subprocess

from tests.support.product import ENDED, eventually
from tests.support.scripts import call, last, lead, script, spawn

GIT = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tests"), ("EMAIL", "tests@example.com"))
}


def by_hand(command, folder, check=True):
    """What the user sees of a command of their own."""
    env = os.environ | GIT | {"GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def live_in(server, home):
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        server.env.pop(name, None)
    server.env |= {"HOME": str(home), "PATH": f"{home}/bin:{os.environ['PATH']}"}


def shell(command, **more):
    return call("shell", command=command, **more)


def edit(old, new, path="note.txt"):
    return call("edit_file", path=path, old_string=old, new_string=new)


async def outputs(api, model, *calls, **options):
    """What the model reads after making these calls, a round each."""
    name = f"probe{len(model.roles)}"
    script(model, name, *calls)
    await api.ask(f"[[{name}]]", **options)
    return [m["content"] for m in last(model, name).messages if m["role"] == "tool"]


def commit_all(workspace):
    git = "git -c user.name=Tests -c user.email=tests@example.com"
    subprocess.run(
        f"git init -q && git add . && {git} commit -qm Start", shell=True, cwd=workspace, check=True
    )


async def isolated(api, model, *calls, **options):
    """What a child in a private copy reads after making these calls."""
    script(model, "child", *calls)
    lead(model, spawn("child", isolation="worktree"))
    await api.ask("[[lead]]", **options)
    return [m["content"] for m in last(model, "child").messages if m["role"] == "tool"]


async def told(api, model, role):
    """All that the model has read, and all that the user was warned of."""
    return "\n".join([last(model, role).text, *(await api.get(api.sessions[-1]))["warnings"]])


def files(folder):
    """The text of each file, less git's own."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_text() for path in paths if ".git" not in path.parts}


async def finish(api, session):
    """Let the session complete, and deny whatever it asks."""

    async def has_ended():
        for approval in await api.items(session, "approvals"):
            await api.status("POST", f"/approvals/{approval['id']}", approve=False)
        return (await api.get(session))["phase"] in ENDED

    await eventually(has_ended, 30)
    await api.answer(session)


async def ran(api, model, *calls, **options):
    """A session that has made these calls, a round each."""
    name = f"agent{len(model.roles)}"
    script(model, name, *calls)
    session = await api.start(f"[[{name}]]", **options)
    await finish(api, session)
    return session


async def undo(api, session):
    return await api.status("POST", f"/sessions/{session}/undo")


async def children(api, session):
    return [execution["child_session_id"] for execution in await api.items(session, "subagents")]
