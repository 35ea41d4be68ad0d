"""One workflow of many agents in two stages, with faults all the while. It must give the exact answer."""

import argparse
import asyncio
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from config.processes.supervisor import raise_open_file_limit
from tests.chaos.clients import Client
from tests.chaos.cluster import Cluster
from tests.chaos.faults import Faults
from tests.support.scripted_model import Reply, ScriptedModel
from tests.support.scripts import call, use

LANES, MOST_TOKENS_ADDED = 250, 2000
SCRIPT = """
import asyncio

async def lane(first):
    total = 0
    for n in range(first, args["items"], args["lanes"]):
        squared = await agent(f"[[square:{n}]]", stage="square", result_schema={"type": "integer"})
        marked = await agent(f"[[mark:{n}.{squared['result']}]]", stage="mark")
        total += (n + 1) * int(marked["result"])
    if first % 10 == 0:
        await shell(f"echo {first} >> lanes.txt")
    return total

sum(await asyncio.gather(*[lane(first) for first in range(args["lanes"])]))
"""
TASKS = """
    SELECT e.status, e.total_rounds, count(*) FROM subagents_app_subagentexecution e
    WHERE e.workflow_id IS NOT NULL GROUP BY 1, 2
"""


class WorkflowModel(ScriptedModel):
    def __init__(self, items, think):
        super().__init__()
        self.roles = {"lead": self._lead, "square": self._answer, "mark": self._answer}
        self.items, self.think, self.calls, self.lead_texts = items, think, 0, []

    async def _lead(self, turn):
        self.lead_texts.append(turn.text)
        args = {"items": self.items, "lanes": min(LANES, self.items)}
        start = call("run_workflow", script=SCRIPT, title="Sum", most_agents=2 * self.items, args=args)
        return Reply("Done.") if turn.step else use(start)

    async def _answer(self, turn):
        self.turns.clear()
        self.calls += 1
        await asyncio.sleep(self.think)
        n, _, squared = turn.arg.partition(".")
        return Reply(str(int(squared) + 7 if squared else int(n) ** 2))


async def run(folder, agents, fault_count, seconds, seed=1, workers=3):
    """Return what went wrong, after printing the figures."""
    items, workspace = agents // 2, folder / "workspaces" / "sum"
    model = WorkflowModel(items, seconds * min(LANES, items) / agents / 2)
    workspace.mkdir(parents=True)
    async with contextlib.AsyncExitStack() as stack:
        cluster = Cluster(folder, await model.start())
        stack.push_async_callback(model.stop)
        await stack.enter_async_context(cluster.running(2, workers))
        client = await stack.enter_async_context(Client(cluster, 0).connected())
        started = await client.call(
            "POST", "/sessions", prompt="[[lead]]", workspace=str(workspace), event_id="a"
        )
        path, faults = f"/sessions/{started['id']}", Faults(cluster, seed)
        inflicting = asyncio.create_task(faults.inflict(fault_count, seconds))
        while (await client.call("GET", path))["phase"] not in ("COMPLETED", "FAILED"):
            await asyncio.sleep(1)
        during = faults.done.total()
        await inflicting
        [workflow] = await client.items(started["id"], "workflows")
        messages, tasks = await client.items(started["id"], "messages"), await cluster.ask(TASKS)
        errors = faults.deaths + client.errors + cluster.tracebacks()
    expected = sum((n + 1) * (n * n + 7) for n in range(items))
    added = (len(model.lead_texts[-1]) + len(json.dumps(SCRIPT)) - len(model.lead_texts[0])) // 4
    lines = (workspace / "lanes.txt").read_text().split()
    print(
        f"{agents:,} agents, {model.calls:,} model calls, {during} faults before the end: {dict(faults.done)}"
    )
    print(f"About {added} tokens were added to the parent's context, and {len(lines)} commands ran.")
    checks = {
        f"the answer was {workflow}, not {expected}": workflow["result"] == expected,
        f"each agent should have completed in one saved round: {tasks}": tasks == [("COMPLETED", 1, agents)],
        "the parent should read the result once": model.lead_texts[-1].count(str(expected)) == 1,
        "there should be one card": sum("backgroundSubagentCompletion" in m["metadata"] for m in messages)
        == 1,
        "a command ran twice": len(lines) == len(set(lines)),
        "the parent's context grew too much": added < MOST_TOKENS_ADDED,
    }
    return errors + [problem for problem, holds in checks.items() if not holds]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.workflows.under_faults", description=__doc__)
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=300, help="over which the faults are spread")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    raise_open_file_limit()
    folder, began = Path(tempfile.mkdtemp(prefix="retinue-chaos-")).resolve(), time.monotonic()
    print(f"The logs are in {folder}, and are kept if the run fails.", flush=True)
    problems = asyncio.run(run(folder, options.agents, options.faults, options.seconds, options.seed))
    print(*problems, f"{'FAILED' if problems else 'Passed'} in {time.monotonic() - began:.0f} s.", sep="\n")
    if problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
