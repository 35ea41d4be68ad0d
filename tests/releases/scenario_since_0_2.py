"""Stored state of the features that came with release 0.2.0."""

from tests.agent.test_attachments import attachment, picture, pictures_in
from tests.support.product import eventually
from tests.support.scenarios import edit, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, script, spawn, use

from .scenario import Work

SCRIPT = """
await shell("echo once >> script.txt")
first = await agent("[[quick:first]]")
second = await agent("[[slow]]")
first["result"] + " then " + second["result"]
"""
IDENTITY = """
owner = User.objects.get(username="owner")
OidcIdentity.objects.create(user=owner, issuer="https://id.example", subject="s-1")
"""


class WorkflowInFlight(Work):
    def add_roles(self):
        script(self.model, "directs", call("run_workflow", script=SCRIPT, title="Two", most_agents=2))
        script(self.model, "quick")
        self.script_then_wait("slow")

    async def begin(self):
        await self.start("[[directs]]")
        await self.reaches_step("slow", 0)
        await self.api.parked(self.session)

    async def finish(self):
        await self.api.answer(self.session)
        assert last(self.model, "directs").text.count("RESULT(first) then RESULT(slow)") == 1
        assert self.text_of("script.txt") == "once\n" and not self.model.turns_of("quick")


class BackgroundProcess(Work):
    def add_roles(self):
        script(self.model, "serves", shell("sleep 600", background=True))

    async def begin(self):
        await self.start("[[serves]]")
        await self.api.answer(self.session)
        assert await self.api.items(self.session, "processes")

    async def finish(self):
        async def has_none():
            return not await self.api.items(self.session, "processes")

        await eventually(has_none, 30)
        await self.api.say(self.session, "Is it up?")
        await eventually(lambda: self.model.turns_of("serves"))
        assert last(self.model, "serves").text.count("(sleep 600) was lost") == 1


class HeldCopy(Work):
    def add_roles(self):
        script(self.model, "holds", spawn("proposes", isolation="worktree", hold=True))
        script(self.model, "proposes", edit("beta", "BETA"))

    async def begin(self):
        await self.start("[[holds]]", in_repository=True)
        await self.api.answer(self.session)

    async def finish(self):
        [execution] = await self.api.items(self.session, "subagents")
        assert execution["merge"]["state"] == "HELD" and self.text_of("note.txt") == "alpha\nbeta\n"
        merge = await self.api.post(f"/sessions/{execution['child_session_id']}/merge")
        assert merge["state"] == "MERGED" and self.text_of("note.txt") == "alpha\nBETA\n"


class Rewound(Work):
    def add_roles(self):
        @self.model.role
        async def rewinds(turn):
            is_due = "Write it." in turn.text and not turn.step
            return use(call("write_file", path="later.txt", content="later\n")) if is_due else Reply("Done.")

    async def begin(self):
        await self.start("[[rewinds]]")
        await self.api.answer(self.session)
        await self.api.say(self.session, "Write it.")
        await self.reaches_step("rewinds", 1)
        await self.api.answer(self.session)
        second = (await self.api.items(self.session, "messages"))[2]
        await self.api.post(f"{self.path}/rewind", message_id=second["id"])

    async def finish(self):
        assert len(await self.api.items(self.session, "messages")) == 2 and not any(self.folder.iterdir())
        await self.api.post(f"{self.path}/redo")
        assert len(await self.api.items(self.session, "messages")) == 6
        assert self.text_of("later.txt") == "later\n"


class Attachments(Work):
    def add_roles(self):
        self.script_then_wait("looks")

    async def begin(self):
        await self.start(None)
        files = [attachment("a.png", "image/png", picture()), attachment("b.txt", "text/plain", b"in a file")]
        await self.api.say(self.session, "[[looks]]", attachments=files)
        await self.reaches_step("looks", 0)

    async def finish(self):
        await self.api.answer(self.session)
        turn = last(self.model, "looks")
        assert pictures_in(turn) == [(40, 30)] and "in a file" in turn.text


class Indexed(Work):
    def add_roles(self):
        script(self.model, "found")

    async def begin(self):
        await self.start("[[found]] 请检查备份脚本 and the marmalade")
        await self.api.answer(self.session)
        await self.finish()
        assert "True" in await self.in_django(
            "print(SearchText.objects.filter(text__contains='备份').exists())"
        )

    async def finish(self):
        for words in ("备份", "marmal"):
            found = await self.api.call("GET", f"/sessions?q={words}")
            assert [each["id"] for each in found["items"]] == [self.session]


class Identities(Work):
    """The user's identity at an OpenID provider, and their token for a git host."""

    def add_roles(self):
        script(self.model, "idle")

    async def begin(self):
        await self.start(None)
        await self.api.post("/git-tokens", host="git.example", token="a-git-token")
        await self.in_django(IDENTITY)

    async def finish(self):
        code = "print(OidcIdentity.objects.get(subject='s-1').user, GitToken.objects.get().secret)"
        assert "owner a-git-token" in await self.in_django(code)
