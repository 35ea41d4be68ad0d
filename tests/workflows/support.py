"""A parent that runs one workflow, and agents that do as their task says."""

import json

from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, script

PRELUDE = "import asyncio, json\n"


def workflow(source, most_agents=100, **more):
    return call("run_workflow", script=PRELUDE + source, title="Work", most_agents=most_agents, **more)


def echoes(model):
    """`[[echo:X]]` answers X."""

    @model.role
    async def echo(turn):
        return Reply(turn.arg)


def reports(model, role="parent"):
    waits = map(json.loads, last(model, role).results("wait_subagents"))
    return [report for wait in waits for report in wait["background_subagents"]]


async def start(api, model, *workflows, **options):
    """Start a session that runs each workflow and waits for it."""
    echoes(model)
    script(model, "parent", *([each, call("wait_subagents")] for each in workflows))
    return await api.start("[[parent]]", **options)


async def report_of(api, model, source, most_agents=100, **more):
    await api.answer(await start(api, model, workflow(source, most_agents, **more)), 60)
    [report] = reports(model)
    return report


async def result_of(api, model, source, **more):
    report = await report_of(api, model, source, **more)
    assert report["status"] == "COMPLETED", report
    return report["result"]
