"""Instructions in a LOCAL session, which come from its runner's computer."""

from tests.support.product import eventually
from tests.support.scenarios import put
from tests.support.scripts import call, last, script


async def test_instructions_come_through_the_runner_and_are_read_again(
    member, model, connect, workspace, tmp_path
):
    put(tmp_path, {"laptop/.claude/CLAUDE.md": "Call me Bo."})
    put(workspace, {"AGENTS.md": "Use npm.", "web/AGENTS.md": "Tabs.", "web/a": "", "web/b": ""})
    script(model, "main", call("read_file", path="web/a"), call("read_file", path="web/b"))
    connect()
    session = await member.start("[[main]]", execution_mode="LOCAL")
    await member.answer(session)
    assert "Call me Bo." in last(model, "main").text and last(model, "main").text.count("Tabs.") == 1
    put(workspace, {"AGENTS.md": "Use pnpm.", "web/AGENTS.md": "Spaces."})
    await member.say(session, "Go on.")
    await eventually(lambda: len(model.turns_of("main")) == 4)
    await member.answer(session)
    news = last(model, "main").messages[-1]["content"]
    assert "Use pnpm." in news and "Spaces." in news and "Call me Bo." not in news
