"""A repository's roles, instructions and skills, from its files to the model's requests."""

from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, last, lead, script, spawn, use


def add(workspace, path, text):
    (workspace / path).parent.mkdir(parents=True, exist_ok=True)
    (workspace / path).write_text(text)


def role(workspace, name, *settings):
    add(
        workspace,
        f".claude/agents/{name}.md",
        "\n".join(["---", f"name: {name}", *settings, "---", "Be exact."]),
    )


async def test_a_role_file_sets_the_childs_prompt_tools_and_model(api, model, workspace):
    role(workspace, "auditor", "description: Use when: auditing", "tools: Read, Grep", "model: openai:small")
    role(workspace, "helper", "description: Helps", "model: sonnet")
    script(model, "child", call("shell", command="touch made"))
    lead(model, spawn("child:audit", "auditor"), spawn("child:help", "helper"))
    assert await api.ask("[[lead]]") == "seen 2"

    auditor, helper = last(model, "child", "audit"), last(model, "child", "help")
    assert "auditor: Use when: auditing" in last(model, "lead").text
    assert "Be exact." in auditor.text and auditor.tools == {"read_file", "grep"}
    assert is_error(auditor.results("shell")[0]) and not is_error(helper.results("shell")[0])
    assert (auditor.body["model"], helper.body["model"]) == ("small", "scripted")


async def test_a_role_cannot_widen_its_parents_permissions(api, model, workspace):
    role(
        workspace, "writer", "description: Writes", "tools: Write, Bash", "permissionMode: bypassPermissions"
    )
    script(model, "child", call("write_file", path="a", content="x"), call("shell", command="touch b"))
    lead(model, spawn("child", "writer"))
    assert await api.ask("[[lead]]", permission_level="READ_ONLY") == "seen 1"
    assert not (workspace / "a").exists() and not (workspace / "b").exists()


async def test_max_turns_stops_a_child_and_keeps_its_last_output(api, model, workspace):
    role(workspace, "brief", "description: Brief", "maxTurns: 2")

    @model.role
    async def child(turn):
        return Reply(f"finding {turn.step}", [call("read_file", path="note.txt")])

    lead(model, spawn("child", "brief"))
    session = await api.start("[[lead]]")
    await api.answer(session)
    assert len(model.turns_of("child")) == 2 and await api.outcomes(session) == [("FAILED", "DELIVERED")]
    assert "maxTurns" in last(model, "lead").text and "finding 1" in last(model, "lead").text


async def test_instructions_and_skills_reach_parents_and_children(api, model, workspace):
    add(workspace, "AGENTS.md", "Always use tabs.")
    add(workspace, ".claude/skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms\n---\nThe steps.")
    script(model, "child")
    lead(model, spawn("child"))
    await api.ask("[[lead]]")
    for turn in (last(model, "lead"), last(model, "child")):
        assert "Always use tabs." in turn.text and "not a git repository" in turn.text
        assert "Fills forms" in turn.text and "The steps." not in turn.text


async def test_a_role_file_that_cannot_be_used_is_named_to_the_user(api, model, workspace):
    add(workspace, ".claude/agents/broken.md", "---\nname: broken\ndescription: never closed\n")
    session = await api.start("Hello.")
    await api.answer(session)
    [warning] = (await api.get(session))["warnings"]
    assert ".claude/agents/broken.md" in warning


async def test_a_role_written_during_the_session_can_be_used(api, model, workspace):
    @model.role
    async def lead(turn):
        if turn.step == 0:
            role(workspace, "late", "description: Late")
            return use(spawn("child", "late"))
        return Reply(f"seen {turn.text.count('RESULT(')}")

    script(model, "child")
    assert await api.ask("[[lead]]") == "seen 1"
