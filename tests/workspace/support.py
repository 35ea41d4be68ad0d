"""Agents that call a real Workspace, and ways to look at what they did."""

import asyncio
import base64
import json
import os
import stat
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

from hypothesis import HealthCheck, settings

from sessions_app.workspace.operations.changes import discard
from sessions_app.workspace.operations.table import operations
from sessions_app.workspace.tracking.workspace import Workspace

REPOSITORY = Path(__file__).parents[2]
WAITS = "until [ -e go ]; do sleep 0.05; done"


def seeded(examples):
    checks = [HealthCheck.too_slow, HealthCheck.function_scoped_fixture]
    return settings(
        max_examples=examples, derandomize=True, deadline=None, database=None, suppress_health_check=checks
    )


class Operations:
    """The operations on one workspace, as methods."""

    def __init__(self, *arguments):
        self.opened = Workspace(*arguments)

    def __getattr__(self, name):
        return partial((operations() | {"discard": discard})[name], self.opened)


class Team:
    """A workspace, with the data folder beside it."""

    def __init__(self, base, root=None):
        self.base, self.root, self.data = base, root or base / "project", base / "data"
        self.root.mkdir(parents=True, exist_ok=True)
        self.data.mkdir(exist_ok=True)
        self.workspace = Operations(self.root, self.data / "state", [self.data])

    def agent(self, name="a", **options):
        return Agent(self.workspace, name, **options)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def git(self, *arguments, **options):
        identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.root, **options).decode()

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start", "--allow-empty")

    def tree(self, *, as_git_sees_it=False):
        found = {}
        for path in self.root.rglob("*"):
            name, mode = path.relative_to(self.root), path.lstat().st_mode
            if ".git" not in name.parts and not (as_git_sees_it and stat.S_ISDIR(mode)):
                content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
                found[str(name)] = (mode & 0o170100 if as_git_sees_it else mode, content)
        return found

    async def patch(self, *authors):
        return base64.b64decode(await self.workspace.patch(authors=list(authors)))

    async def undo(self, *authors, **scope):
        """Return what was touched."""
        self.undo_key = uuid.uuid4().hex
        return (await self.workspace.undo(authors=list(authors), key=self.undo_key, **scope))["touched"]

    async def redo(self):
        return (await self.workspace.redo(undo_key=self.undo_key))["touched"]

    def records_hold(self, content):
        files = (file for file in self.data.rglob("*") if file.is_file() and not file.is_symlink())
        return any(content in file.read_bytes() for file in files)

    async def until(self, name, seconds=30):
        async with asyncio.timeout(seconds):
            while not (self.root / name).exists():
                await asyncio.sleep(0.01)

    def elsewhere(self, code):
        """Runs the body of a coroutine, which has `team`, in another process."""
        body = "".join(f"    {line}\n" for line in code.strip().splitlines())
        script = (
            "import asyncio, os, pathlib, uvloop\nfrom tests.workspace.support import Team\n"
            f"async def main(team):\n{body}uvloop.run(main(Team(pathlib.Path({str(self.base)!r}))))"
        )
        return subprocess.Popen([sys.executable, "-c", script], cwd=REPOSITORY)


class Agent:
    def __init__(self, workspace, name, access="READ_WRITE", **options):
        self.workspace, self.name, self.options = workspace, name, {"access": access, **options}
        self.seen, self.changes = {}, {}

    async def call(self, tool, key=None, **arguments):
        outcome = await self.workspace.call(
            key=key or uuid.uuid4().hex,
            author=self.name,
            tool=tool,
            arguments=arguments,
            seen=self.seen,
            **self.options,
        )
        assert b"\\u0000" not in json.dumps(outcome, ensure_ascii=False).encode()
        self.seen |= outcome["seen"]
        self.changes |= {change["path"]: change for change in outcome["changes"]}
        return outcome

    async def does(self, tool, **arguments):
        outcome = await self.call(tool, **arguments)
        assert not outcome["failed"], outcome["text"]
        return outcome["text"]

    async def fails(self, tool, **arguments):
        outcome = await self.call(tool, **arguments)
        assert outcome["failed"], outcome["text"]
        return outcome["text"]

    async def read(self, path, **arguments):
        return await self.does("read_file", path=path, **arguments)

    async def write(self, path, content):
        return await self.does("write_file", path=path, content=content)

    async def edit(self, path, old, new, **arguments):
        return await self.does("edit_file", path=path, old_string=old, new_string=new, **arguments)

    async def shell(self, command, **arguments):
        return await self.does("shell", command=command, **arguments)

    def summary(self):
        return {path: (c["type"], c["lines_added"], c["lines_deleted"]) for path, c in self.changes.items()}


async def stays_still(file):
    await asyncio.sleep(0.2)
    size = file.stat().st_size
    await asyncio.sleep(0.2)
    return file.stat().st_size == size
