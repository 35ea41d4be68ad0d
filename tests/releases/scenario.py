"""Work that a crash of any release leaves in flight. Each class makes one session, and later finishes it."""

from pathlib import Path

from tests.support.product import eventually
from tests.support.scenarios import commit_all, edit, put, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, script, spawn, use

PROMPT = "[[lead]] Résumé 😀"


class Work:
    """`gates` hold the role `held`, and others that wait. They are shut while recording and open after."""

    def __init__(self, model, gates, api):
        self.model, self.gates, self.api, self.title = model, gates, api, type(self).__name__
        self.add_roles()

    def add_roles(self):
        raise NotImplementedError

    async def begin(self):
        """Bring the session to the state that is recorded."""
        raise NotImplementedError

    async def finish(self):
        """Check, after the upgrade, that the session goes on to the right end."""
        raise NotImplementedError

    async def start(self, prompt, in_repository=False, **options):
        self.session = await self.api.start(None, title=self.title, **options)
        await self.find()
        if in_repository:
            put(self.folder, {"note.txt": "alpha\nbeta\n"})
            commit_all(self.folder)
        if prompt:
            await self.api.say(self.session, prompt)

    async def find(self):
        listed = (await self.api.call("GET", "/sessions"))["items"]
        [found] = [each for each in listed if each["title"] == self.title]
        self.session, self.folder = found["id"], Path(found["workspace"])
        self.path = f"/sessions/{self.session}"

    def script_then_wait(self, name, *calls):
        """A role that makes these calls, a round each, and answers once its gate is open."""

        async def role(turn):
            if turn.step < len(calls):
                return use(calls[turn.step])
            await self.gates[name].wait()
            return Reply(f"RESULT({name})")

        self.model.roles[name] = role

    async def reaches_step(self, role, step):
        await eventually(lambda: any(turn.step == step for turn in self.model.turns_of(role)), 60)

    async def in_django(self, code):
        done = await self.api.server.command("shell", "-c", code)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def text_of(self, name):
        return (self.folder / name).read_text()


class ParkedParent(Work):
    """One result is unread, and one child is at work."""

    def add_roles(self):
        @self.model.role
        async def lead(turn):
            if turn.step:
                return Reply(f"seen {turn.text.count('RESULT(')}")
            return use(
                call("write_file", path="plan.md", content="plan\n"), spawn("writer:a"), spawn("held:b")
            )

        script(self.model, "writer", shell("sleep 1; echo made > made.txt"))

    async def begin(self):
        await self.start(PROMPT)
        await eventually(lambda: self.api.cards(self.session), 60)
        await self.api.parked(self.session)

    async def finish(self):
        api, session = self.api, self.session
        assert await api.answer(session) == "seen 2"
        assert PROMPT in last(self.model, "lead").text and not self.model.turns_of("writer")
        assert await api.outcomes(session) == [("COMPLETED", "DELIVERED")] * 2
        assert len(await api.cards(session)) == 2
        async with api.socket() as socket:
            await socket.subscribe(session)
        assert PROMPT in [frame["data"].get("content") for frame in socket.stored(session)]
        assert socket.phases(session)[-1] == "COMPLETED"
        assert self.text_of("made.txt") == "made\n"
        assert await api.post(f"{self.path}/undo") == {"undone": ["made.txt", "plan.md"], "kept": []}
        assert list(self.folder.iterdir()) == []


class OpenApproval(Work):
    def add_roles(self):
        script(self.model, "asker", call("write_file", path="asked.txt", content="yes\n"))

    async def begin(self):
        await self.start("[[asker]]", permission_level="ASK")
        await eventually(lambda: self.api.items(self.session, "approvals"), 60)

    async def finish(self):
        [approval] = await self.api.items(self.session, "approvals")
        assert approval["cause"] == "ask_level" and not (self.folder / "asked.txt").exists()
        await self.api.post(f"/approvals/{approval['id']}", approve=True)
        await self.api.answer(self.session)
        assert self.text_of("asked.txt") == "yes\n"


class CopyAtWork(Work):
    def add_roles(self):
        script(self.model, "isolates", spawn("in-copy", isolation="worktree"))
        self.script_then_wait("in-copy", edit("alpha", "ALPHA"), shell("echo new > new.txt"))

    async def begin(self):
        await self.start("[[isolates]]", in_repository=True)
        await self.reaches_step("in-copy", 2)
        await self.api.parked(self.session)

    async def finish(self):
        await self.api.answer(self.session)
        [execution] = await self.api.items(self.session, "subagents")
        assert execution["merge"]["state"] == "MERGED"
        assert (self.text_of("note.txt"), self.text_of("new.txt")) == ("ALPHA\nbeta\n", "new\n")
        assert (await self.api.post(f"{self.path}/undo"))["undone"] == ["new.txt", "note.txt"]
        assert self.text_of("note.txt") == "alpha\nbeta\n"


class CommandCutShort(Work):
    def add_roles(self):
        script(self.model, "sleeper", shell("echo once >> ran.txt; sleep 600"))

    async def begin(self):
        await self.start("[[sleeper]]")
        await eventually(lambda: (self.folder / "ran.txt").exists() and self.text_of("ran.txt"), 60)

    async def finish(self):
        await self.api.answer(self.session)
        [told] = last(self.model, "sleeper").results("shell")
        assert "cut short" in told and self.text_of("ran.txt") == "once\n"


class StoredModel(Work):
    """Its key is encrypted with the data folder's secret."""

    def add_roles(self):
        script(self.model, "idle")

    async def begin(self):
        await self.start("[[idle]]")
        await self.api.answer(self.session)
        await self.in_django("ModelConfig(alias='kept', provider='openai', name='m', secret='a key').save()")

    async def finish(self):
        assert "a key" in await self.in_django("print(ModelConfig.objects.get().secret)")
