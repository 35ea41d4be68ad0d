"""Random histories of tools, commands, git, the user, copies, crashes, undo and redo, against a plain model.

For a long run: AUTHORSHIP_MINUTES=20 pytest -s tests/workspace/test_authorship_machine.py -k long
"""

import asyncio
import itertools
import os
import random
import time
from collections import Counter
from contextlib import suppress
from unittest import mock

import psutil
import pytest

from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.tracking import edit_log, plans
from sessions_app.workspace.tracking.net_changes import net_changes
from sessions_app.workspace.types import WorkspaceError
from tests.workspace.authorship_model import LINES, USER, Act, Model
from tests.workspace.support import Team

AGENTS = ["a", "b", "c"]
IGNORED = (".env", "data/")
WIDTH = 12  # of a line, with its end
STEPS = {
    "tool_edit": 4,
    "tool_create": 1,
    "command": 5,
    "overlapping_commands": 3,
    "user_act": 2,
    "user_during_command": 3,
    "git": 3,
    "merge_a_copy": 1,
    "cancel": 1,
    "crash": 0.4,
    "undo": 6,
    "redo": 3,
}


class PowerCut(BaseException):
    pass


class Machine:
    def __init__(self, base, seed):
        self.team, self.model, self.random = Team(base), Model(), random.Random(seed)
        self.numbers, self.undos, self.commits, self.tally = itertools.count(), [], set(), Counter()
        self.team.write({".gitignore": ".env\ndata/\ntmp/\n", "tmp/keep": ""})
        for path in ("f", "g", "d/h", "d/e/i", "d/j", ".env", "data/rows"):
            self.by_hand(self.creation(USER, path))
        self.team.commit()
        self.note_refs(USER)

    async def run(self, steps):
        for name in self.random.choices(list(STEPS), list(STEPS.values()), k=steps):
            self.tally[name] += 1
            await getattr(self, name)()
            await self.check()
        assert self.team.git("rev-list", "--objects", *self.commits) and not self.team.git(
            "fsck", "--no-dangling"
        )

    # Making acts

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def line(self, author):
        return f"{self.name(f'{author}-'):<{WIDTH - 1}}\n"

    def files(self, *, ignored=False):
        found = {path: lines for path, lines in self.model.replay()[0].items() if not path.startswith("git ")}
        return {path: lines for path, lines in found.items() if ignored or not path.startswith(IGNORED)}

    def creation(self, author, path=None):
        path = path or self.random.choice(["", "d/", self.name("new") + "/"]) + self.name("n")
        return Act(author, path, None, [self.line(author) for _ in range(LINES)])

    def edit(self, author, *, ignored=False):
        path = self.random.choice(sorted(self.files(ignored=ignored)))
        return Act(author, path, self.random.randrange(LINES), [self.line(author)])

    def removable(self):
        """Return a file that no redo needs, if others are left."""
        files = sorted(self.files().keys() - {act.path for act in self.model.acts if act.undone} - {"f"})
        return self.random.choice(files) if len(files) > 1 else None

    def script(self, act, in_place=False):
        if act.line is None:
            return f"mkdir -p ./{os.path.dirname(act.path)}; printf '{''.join(act.content)}' > {act.path}"
        if in_place or self.random.random() < 0.5:
            dd = f"dd of={act.path} bs={WIDTH} seek={act.line} conv=notrunc status=none"
            return f"printf '{act.content[0]}' | {dd}"
        return f"sed -i '{act.line + 1}s/.*/{act.content[0][:-1]}/' {act.path}"

    def by_hand(self, act):
        self.model.acts.append(act)
        if lines := self.files(ignored=True).get(act.path):
            self.team.write({act.path: "".join(lines)})
        else:
            (self.team.root / act.path).unlink()

    async def shell(self, author, command, **options):
        assert (said := await self.team.agent(author).shell(command, **options)) == "[exit code 0]", said

    def refs(self):
        listed = self.team.git("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads")
        refs = dict(line.split() for line in listed.splitlines()) | {"HEAD": self.team.read(".git/HEAD")}
        return {f"git {name}": [value] for name, value in refs.items()}

    def note_refs(self, author):
        known = self.model.replay()[0]
        for name, value in self.refs().items():
            if known.get(name) != value:
                self.model.acts.append(Act(author, name, 0 if name in known else None, value))
                self.commits.update(value if name != "git HEAD" else [])

    # The steps

    async def tool_edit(self):
        act = self.edit(self.random.choice(AGENTS))
        await self.team.agent(act.author).edit(act.path, self.files()[act.path][act.line], act.content[0])
        self.model.acts.append(act)

    async def tool_create(self):
        act = self.creation(self.random.choice(AGENTS))
        await self.team.agent(act.author).write(act.path, "".join(act.content))
        self.model.acts.append(act)

    async def command(self):
        author, kind, path = self.random.choice(AGENTS), self.random.random(), self.removable()
        if path and kind < 0.15:
            acts, command = [Act(author, path, None, None)], f"rm {path}"
        elif path and kind < 0.3:
            moved = Act(author, self.name("moved"), None, self.files()[path])
            acts, command = [Act(author, path, None, None), moved], f"mv {path} {moved.path}"
        else:
            acts = [
                self.edit(author, ignored=True),
                self.creation(author) if kind < 0.5 else self.edit(author),
            ]
            command = "; ".join(map(self.script, acts))
        await self.shell(author, command)
        self.model.acts += acts

    async def overlapping_commands(self):
        """All agents write to one file at once, each its own line, and each makes a file of its own."""
        path, lines = self.edit(USER).path, self.random.sample(range(LINES), len(AGENTS))
        work = [
            [Act(a, path, n, [self.line(a)]), self.creation(a)] for a, n in zip(AGENTS, lines, strict=True)
        ]
        scripts = {
            acts[0].author: "; ".join(self.script(act, in_place=True) for act in acts) for acts in work
        }
        await asyncio.gather(*itertools.starmap(self.shell, scripts.items()))
        self.model.acts += itertools.chain(*work)

    async def user_act(self):
        kind, path = self.random.random(), self.removable()
        removal = path and kind < 0.1 and Act(USER, path, None, None)
        self.by_hand(removal or (self.creation(USER) if kind < 0.3 else self.edit(USER)))

    def waiting_command(self):
        """Return an act, a command that does it and then waits, and the stem of its two signs."""
        act, sign = self.edit(self.random.choice(AGENTS)), self.name("tmp/")
        self.model.acts.append(act)
        return act, f"{self.script(act)}; : > {sign}.waits; until [ -e {sign}.go ]; do sleep 0.05; done", sign

    def user_edits_beside(self, act):
        self.by_hand(
            Act(USER, act.path, (act.line + self.random.randrange(1, LINES)) % LINES, [self.line(USER)])
        )
        self.by_hand(self.creation(USER))

    async def user_during_command(self):
        act, command, sign = self.waiting_command()
        running = asyncio.create_task(self.shell(act.author, command))
        await self.team.until(f"{sign}.waits")
        self.user_edits_beside(act)
        await self.tool_edit()
        self.team.write({f"{sign}.go": ""})
        await running

    async def cancel(self):
        act, command, sign = self.waiting_command()
        running = asyncio.create_task(self.shell(act.author, command, key=(key := self.name("key"))))
        await self.team.until(f"{sign}.waits")
        running.cancel()
        await asyncio.wait([running])
        self.user_edits_beside(act)
        await self.team.workspace.settle(key=key, author=act.author)

    async def crash(self):
        """A worker is killed in mid-command, alone or with all that it started."""
        act, command, sign = self.waiting_command()
        key = self.name("key")
        worker = self.team.elsewhere(f"await team.agent({act.author!r}).shell({command!r}, key={key!r})")
        await self.team.until(f"{sign}.waits", seconds=120)
        others = psutil.Process(worker.pid).children(recursive=True) if self.random.random() < 0.5 else []
        for process in (worker, *others):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()
        self.user_edits_beside(act)
        await self.team.workspace.settle(key=key, author=act.author)

    async def git(self):
        author, kind = self.random.choice([*AGENTS, *AGENTS, USER]), self.random.random()
        commit = ["commit", "-qam", self.name("commit"), "--allow-empty"]
        for arguments in [["add", "-A"], commit] if kind < 0.7 else [["switch", "-qc", self.name("branch")]]:
            if author == USER:
                self.team.git(*arguments)
            else:
                await self.shell(author, " ".join(["git", *arguments]))
        self.note_refs(author)
        self.team.git("status", "--short")  # which rewrites the index

    async def merge_a_copy(self):
        author, copy = self.random.choice(AGENTS), self.name("copy")
        acts = [self.edit(author), self.creation(author)]
        await self.team.agent(author, copy=copy).shell("; ".join(map(self.script, acts)))
        self.by_hand(Act(USER, acts[0].path, (acts[0].line + LINES // 2) % LINES, [self.line(USER)]))
        report = await self.team.workspace.merge(key=self.name("key"), author=author, copy=copy)
        assert report["merge"]["state"] == "MERGED", report
        self.model.acts += acts

    async def undo(self):
        authors = self.random.sample(AGENTS, self.random.choice([1, 1, 2, 3]))
        paths = sorted({act.path for act in self.model.acts_of(authors) if act.path in self.files()})
        path = self.random.choice(paths) if paths and self.random.random() < 0.3 else None
        acts, key, before = self.model.acts_of(authors, path), self.name("undo"), self.files()
        scope = {"authors": authors, "path": path}
        try:
            preview = await self.team.workspace.undo(dry_run=True, **scope)
        except WorkspaceError as error:
            assert self.model.is_built_on(acts), error
            self.tally["refused undo"] += 1
            return
        await self.check()
        result = await self.despite_a_crash(lambda: self.team.workspace.undo(key=key, **scope))
        assert result["touched"] == preview["touched"]
        kept = {each["path"] for each in result["touched"]["kept"] if not each["path"].startswith("tmp")}
        assert all(
            path.startswith(IGNORED) and self.model.is_built_on([a for a in acts if a.path == path])
            for path in kept
        )
        acts = [act for act in acts if act.path not in kept]
        for act in acts:
            act.undone = True
        after = self.files()
        differing = {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        assert set(result["touched"]["paths"]) - {".env"} == differing
        self.undos += [(key, acts)] * result["redoable"]

    async def redo(self):
        if not self.undos:
            return
        key, acts = self.undos.pop()
        try:
            result = await self.despite_a_crash(lambda: self.team.workspace.redo(undo_key=key))
        except WorkspaceError as error:
            assert self.model.is_built_on(acts), error
            self.tally["refused redo"] += 1
            self.undos.clear()
            return
        kept = {each["path"] for each in result["touched"]["kept"]}
        for act in acts:
            act.undone = act.path in kept

    async def despite_a_crash(self, operation):
        """Cut the operation short after a few files, sometimes, and then ask again."""
        replace, writes = plans._replace, iter(range(self.random.choice([0, 1, 3, 999, 999, 999])))

        def until_cut(*arguments):
            if next(writes, None) is None:
                raise PowerCut
            return replace(*arguments)

        with mock.patch.object(plans, "_replace", until_cut), suppress(PowerCut):
            return await operation()
        self.tally["interrupted plan"] += 1
        return await operation()

    async def check(self):
        tree = {path: content.decode() for path, (_, content) in self.team.tree(as_git_sees_it=True).items()}
        tree = {path: text for path, text in tree.items() if not path.startswith(("tmp/", ".gitignore"))}
        assert tree == {path: "".join(lines) for path, lines in self.files(ignored=True).items()}
        assert self.refs() == {
            name: value for name, value in self.model.replay()[0].items() if name[:4] == "git "
        }
        changes = await self.team.workspace.opened.locked(
            lambda store: net_changes(store, edit_log.of_authors(store, AGENTS))
        )
        for author in AGENTS:
            own = [change for change in changes if change["author"] == author and change["type"] != "NONE"]
            expected = {
                path for path in self.model.changed_by(author) if not path.startswith((*IGNORED, "git "))
            }
            assert {change["path"] for change in own} == expected, author
            for change in own:
                added = [line[1:] for line in change["diff"].splitlines()[2:] if line[0] == "+"]
                written = "".join("".join(act.content or []) for act in self.model.acts_of([author]))
                assert not change["uncertain"] and all(line in written for line in added), change
        patch = (await self.team.patch(*AGENTS)).decode()
        for act in self.model.acts_of(AGENTS):
            for line in set(act.content or []) & set(self.files().get(act.path, [])):
                assert f"+{line}" in patch


@pytest.mark.parametrize("seed", range(3))
async def test_no_byte_is_lost_and_no_author_misnamed(tmp_path, seed):
    await Machine(tmp_path, seed).run(25)


async def test_a_long_run(tmp_path):
    """One history, unless more time is given."""
    deadline = time.monotonic() + 60 * float(os.environ.get("AUTHORSHIP_MINUTES", 0))
    tally = Counter()
    for seed in itertools.count(int(os.environ.get("AUTHORSHIP_SEED", 100))):
        machine = Machine(tmp_path / str(seed), seed)
        await machine.run(30)
        remove_tree(tmp_path / str(seed))
        tally += machine.tally + Counter(histories=1)
        print(f"Seed {seed} passed. So far: {dict(tally)}")
        if time.monotonic() > deadline:
            break
