"""What a parent can choose for a child: its model and effort, a fork, and the form of its result."""

import json

import pytest

from tests.support.scenarios import outputs, put
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, results, spawn, use

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


def delegate(marker, **more):
    return call("delegate", agent_type="worker", task=f"[[{marker}]]", **more)


def answers_in_turn(model, *answers):
    @model.role
    async def child(turn):
        return Reply(answers[len(model.turns_of("child")) - 1])


async def test_an_answer_that_does_not_fit_is_sent_back(api, model):
    answers_in_turn(model, "There are three.", '{"count": "3"}', 'Here:\n```json\n{"count": 3}\n```')
    [report] = await outputs(api, model, delegate("child", result_schema=COUNT))
    assert json.loads(report)["result"] == {"count": 3}
    first, second, third = model.turns_of("child")
    assert '"required":["count"]' in first.text and "not JSON" in second.text and "At /count" in third.text


async def test_three_answers_that_do_not_fit_fail_the_child(api, model):
    answers_in_turn(model, *["{}"] * 3)
    report = json.loads((await outputs(api, model, delegate("child", result_schema=COUNT)))[0])
    assert report["status"] == "FAILED" and "count" in report["result"] and len(model.turns_of("child")) == 3


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"result_schema": {"type": "whole"}}, "result_schema"),
        ({"result_schema": {"$ref": "file:///nonexistent/schema.json"}}, "result_schema"),
        ({"hold": True}, "worktree"),
        ({"model": "nothing"}, "not set up"),
    ],
)
async def test_a_choice_that_cannot_be_met_starts_nothing(api, model, options, told):
    [result] = await outputs(api, model, delegate("child", **options))
    assert is_error(result) and told in result and await api.items(api.sessions[-1], "subagents") == []


async def test_effort_comes_from_the_call_the_role_or_the_parent(api, model, workspace):
    put(workspace, {".claude/agents/deep.md": "---\ndescription: Deep.\neffort: high\n---\nThink."})
    deep = call("delegate", agent_type="deep", task="[[child:role]]")
    other = delegate("child:other", model="openai:cheap")
    await outputs(
        api,
        model,
        [delegate("child:own", effort="low"), deep, delegate("child:same"), other],
        effort="medium",
    )
    sent = {turn.arg: (turn.body["model"], turn.body.get("reasoning_effort")) for turn in model.turns}
    efforts = {"": "medium", "own": "low", "role": "high", "same": "medium"}
    assert sent == {arg: ("scripted", effort) for arg, effort in efforts.items()} | {"other": ("cheap", None)}


async def test_a_member_gets_no_dearer_model_through_a_call_or_a_role(member, model):
    role = "---\ndescription: Dear.\nmodel: openai:dearest\n---\nWork."
    write = call("write_file", path=".claude/agents/dear.md", content=role)
    by_role = call("delegate", agent_type="dear", task="[[child]]")
    _, asked, _ = await outputs(member, model, write, delegate("child", model="openai:dearest"), by_role)
    assert is_error(asked) and {turn.body["model"] for turn in model.turns} == {"scripted"}
    assert len(model.turns_of("child")) == 1


@pytest.mark.rewrites_history
async def test_a_fork_starts_on_its_parents_prefix_and_cannot_spawn(api, model):
    forks = []

    @model.role
    async def parent(turn):
        if "You have been forked" in turn.text:
            forks.append(turn)
            return Reply("From the fork.") if turn.results("spawn_subagent") else use(spawn("grandchild"))
        if turn.step == 0:
            return use(call("read_file", path="note.txt"))
        if turn.step == 1:
            return use(call("delegate", agent_type="reviewer", task="The fork's task", context="fork"))
        return Reply(results(turn, "delegate")[0]["result"])

    assert await api.ask("[[parent]]") == "From the fork."
    before, fork = model.turns[1], forks[0]
    assert (
        fork.messages[: len(before.messages)] == before.messages
        and fork.body["tools"] == before.body["tools"]
    )
    assert (
        is_error(forks[1].results("spawn_subagent")[0])
        and len(await api.items(api.sessions[-1], "subagents")) == 1
    )
