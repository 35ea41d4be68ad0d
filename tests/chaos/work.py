"""What the agents of a storm do: read, run commands, keep a process, or edit in a private copy."""

import json
import random
from dataclasses import dataclass

from tests.support.scripts import call

SLOTS = "slots.txt"  # has a line for each child in a private copy, which that child alone edits
STARTED = "PROCESS STARTED"
COPY_OPTIONS = ({}, {"check": f"test -s {SLOTS}"}, {"hold": True})
SCRIPT = """
import asyncio

async def work(name, options):
    done = await agent(f"[[child:{name}]] Do it.", "worker", **options)
    if options.get("hold"):
        await merge(done["task_id"])
    return done["result"]

found = await asyncio.gather(*[work(name, options) for name, options in args["children"].items()])
if args["line"]:
    ran = await shell(f"echo {args['line']} >> log.txt")
    found.append(f"SCRIPT({ran['exit_code']})")
" ".join(found)
"""


@dataclass(frozen=True)
class Mix:
    children: int  # of a parent, on average
    think: float  # the most seconds that a reply takes
    failures: float  # the share of model calls that fail
    # The shares of children that do each of these. The rest only read.
    commands: float
    processes: float
    copies: float


@dataclass(frozen=True)
class Task:
    """One child's work."""

    name: str
    kind: str  # read, commands, process or copy
    variant: int  # 0, 1 or 2

    @classmethod
    def drawn(cls, seed, mix, name):
        dice, shares = random.Random(f"{seed} {name}"), [mix.commands, mix.processes, mix.copies]
        [kind] = dice.choices(["commands", "process", "copy", "read"], [*shares, 1 - sum(shares)])
        return cls(name, kind, dice.randrange(3))

    def options(self, may_hold):
        """For `spawn_subagent`, `delegate` or a script's `agent`."""
        if self.kind != "copy":
            return {}
        return {"isolation": "worktree", **COPY_OPTIONS[self.variant % (3 if may_hold else 2)]}

    def next_call(self, turn):
        """The child's next call, or None when it is to answer."""
        calls = getattr(self, f"_{self.kind}")(turn)
        return calls[turn.step] if turn.step < len(calls) else None

    def _read(self, turn):
        return [call("read_file", path="note.txt")] * self.variant

    def _commands(self, turn):
        # What each leaves in the background must end with it, or with its worker.
        return [
            call("shell", command=f"sleep 600 & echo {self.name}/{step} >> log.txt; sleep 0.1")
            for step in range(2)
        ]

    def _process(self, turn):
        """The process ends with its child, is stopped by it, or exits by itself."""
        rest = "sleep 0.3" if self.variant == 2 else "sleep 600"
        command = f"sleep 600 & echo {self.name}/0 >> log.txt; echo {STARTED}; {rest}"
        calls = [call("shell", command=command, background=True)]
        if process := next(filter(None, map(process_id, turn.results("shell"))), None):
            calls.append(call("process_output", process_id=process, wait_seconds=30))
            if self.variant:
                last = "stop_process" if self.variant == 1 else "process_output"
                calls.append(call(last, process_id=process))
        return calls

    def _copy(self, turn):
        return [
            call("shell", command=f"echo {self.name}/0 >> log-{self.name}.txt"),
            call("edit_file", path=SLOTS, old_string=f"slot({self.name})", new_string=filled(self.name)),
        ]


def filled(name):
    """What a child makes of its slot. An edit that was made twice would show twice."""
    return f"slot({name}) filled({name})"


def process_id(result):
    """The id in a background command's result, or None if the call was cut short."""
    try:
        return json.loads(result)["process_id"]
    except (ValueError, KeyError):
        return None
