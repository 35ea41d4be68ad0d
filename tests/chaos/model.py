"""A strict model that fails at times, and the families of agents that it plays."""

import asyncio
import json
import random
from collections import Counter
from dataclasses import dataclass

from tests.support.scripted_model import Reply, ScriptedModel
from tests.support.scripts import call, results, spawn, use

from .work import SCRIPT, Task

STYLES = ("park", "wait", "any", "delegate", "steer", "workflow")
STEER, NOTE = "STEER: look again.", "NOTE: from the user."
FAILURES = {
    "5xx": (4, Reply("The server is overloaded.", status=503)),
    "cut stream": (3, Reply("RESULT(cut short) and", chunks=2, cut=True)),
    "empty reply": (2.5, Reply("")),
    "429": (0.5, Reply("Slow down.", status=429, headers={"Retry-After": "1"})),
}


@dataclass(frozen=True)
class Plan:
    style: str
    tasks: list[Task]
    interrupted: bool  # by a message from the user

    @property
    def children(self):
        return [task.name for task in self.tasks]

    @property
    def isolated(self):
        return [task.name for task in self.tasks if task.kind == "copy"]

    @property
    def script_line(self):
        """What a workflow's own command writes. It has one only if one of its agents runs commands too."""
        wanted = self.style == "workflow" and any(task.kind == "commands" for task in self.tasks)
        return f"{self.children[0]}/script" if wanted else ""


class Model(ScriptedModel):
    """Keeps only the longest request of each conversation, which all its others must begin like."""

    def __init__(self, seed, mix):
        super().__init__()
        self.seed, self.mix, self.random = seed, mix, random.Random(seed)
        self.roles = {"lead": self._respond, "child": self._respond}
        self.longest, self.rewritten, self._preambles = {}, [], {}
        self.callers, self.failures = Counter(), Counter()

    def plan(self, family):
        dice = random.Random(f"{self.seed} {family}")
        children = [f"{family}.{n}" for n in range(dice.randint(1, 2 * self.mix.children - 1))]
        tasks = [Task.drawn(self.seed, self.mix, name) for name in children]
        return Plan(STYLES[int(family) % len(STYLES)], tasks, dice.random() < 0.3)

    async def _complete(self, request):
        self.callers[request.headers["Authorization"].split()[-1]] += 1
        return await super()._complete(request)

    async def _respond(self, turn):
        self.turns.clear()
        self.compare(turn)
        await asyncio.sleep(self.random.uniform(0, self.mix.think))
        if self.random.random() < self.mix.failures:
            [kind] = self.random.choices(list(FAILURES), [weight for weight, _ in FAILURES.values()])
            self.failures[kind] += 1
            return FAILURES[kind][1]
        return self._lead(turn) if turn.role == "lead" else self._child(turn)

    def compare(self, turn):
        """A worker that thaws may still send an older request."""
        system, *history = turn.messages
        preamble = hash(json.dumps([system, turn.body.get("tools")]))
        shorter, longer = sorted([self.longest.get(turn.arg, []), history], key=len)
        if longer[: len(shorter)] != shorter or self._preambles.setdefault(turn.arg, preamble) != preamble:
            self.rewritten.append(turn.arg)
        self.longest[turn.arg] = longer

    def _lead(self, turn):
        plan = self.plan(turn.arg)
        if turn.step == 0 and plan.style == "workflow":
            children = {task.name: task.options(may_hold=True) for task in plan.tasks}
            args = {"children": children, "line": plan.script_line}
            return use(call("run_workflow", script=SCRIPT, title="All", most_agents=len(children), args=args))
        if turn.step == 0:
            starts = [spawn(f"child:{task.name}", **task.options(may_hold=False)) for task in plan.tasks]
            if plan.style == "delegate":
                starts = [call("delegate", **start.arguments) for start in starts]
            return use(*starts)
        if turn.step == 1 and plan.style in ("wait", "any"):
            return use(call("wait_subagents", mode="any" if plan.style == "any" else "all"))
        if turn.step == 1 and plan.style == "steer":
            child = results(turn, "spawn_subagent")[0]["child_session_id"]
            return use(call("subagent_followup", child_session_id=child, task=STEER))
        return Reply("That is all for now.", chunks=3)

    def _child(self, turn):
        if next_call := Task.drawn(self.seed, self.mix, turn.arg).next_call(turn):
            return use(next_call)
        return Reply(f"RESULT({turn.arg}{' steered' * turn.text.count(STEER)})", chunks=3)
