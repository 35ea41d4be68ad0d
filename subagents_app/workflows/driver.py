"""Drives a workflow: carries out the calls that its script has made, and gives it their answers."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sessions_app.agent.call_runner import CALLS_PER_COMMIT, CallRunner
from sessions_app.agent.tool_use import ToolContext
from sessions_app.common.errors import ToolError
from sessions_app.common.helper_processes import TooCostly, run_in_helper
from subagents_app.actions import workflow_steps
from subagents_app.actions.starting import ChildSetup
from subagents_app.child_setup import ChildOptions, require_valid_schema, set_up
from subagents_app.models import Workflow, WorkflowStep

from . import interpreter, workspace_calls
from .formats import Paused, Program, ScriptCall, StepAnswer, TurnResult
from .functions import AgentCall

HELPER_CPU_SECONDS = 300  # the interpreter's own limits come first
# A turn costs in proportion to its snapshot. So while agents run, answers gather for as much longer.
GATHER_SECONDS_PER_BYTE, LONGEST_GATHERING = 0.5 / (1 << 20), 2.0
COMMAND_SECONDS_A_TURN = 1


class WorkflowDriver:
    def __init__(self, context: ToolContext, calls: CallRunner) -> None:
        self._context, self._calls, self._journal = context, calls, context.journal
        self._reusable: dict[str, list[StepAnswer]] = {}

    async def drive(self) -> None:
        """Work until the workflow ends or parks."""
        reader, session = self._context.services.reader, self._context.session
        workflow = await reader.run(lambda: Workflow.objects.get(pk=session.pk))
        self._program = Program(workflow.script, workflow.args, workflow.most_agents, session.created_at)
        self._turns = workflow.turns
        self._paused = Paused(bytes(workflow.snapshot), workflow.steps_asked, workflow.agents_asked)
        if workflow.reuses_id:
            self._reusable = await reader.run(workflow_steps.unused_results, session.pk)
        if not self._turns:
            goes_on = await self._take_turn([], interpreter.start)
        else:
            goes_on = workflow.snapshot_version == interpreter.VERSION or await self._replay()
        while goes_on:
            asked, answered, running = await self._journal.write(workflow_steps.take_stock)
            await self._carry_out(asked)
            if answered:
                answers = {step.call_id: step.answer for step in answered}
                goes_on = await self._take_turn(answered, interpreter.resume, self._paused, answers)
                if goes_on and running:
                    await self._carry_out((await self._journal.write(workflow_steps.take_stock)).asked)
                    await asyncio.sleep(
                        min(LONGEST_GATHERING, len(self._paused.snapshot) * GATHER_SECONDS_PER_BYTE)
                    )
            elif not asked:
                goes_on = not await self._journal.write(workflow_steps.wait)

    async def _take_turn(
        self, given: list[WorkflowStep], function: Callable[..., TurnResult], *args: Any
    ) -> bool:
        """Run the script until it waits, and save that. False if it has ended."""
        did = await self._interpret(function, *args)
        self._turns += 1
        self._paused = did.paused or self._paused
        await self._journal.write(workflow_steps.save_turn, self._turns, given, did, interpreter.VERSION)
        return did.paused is not None

    async def _interpret(self, function: Callable[..., TurnResult], *args: Any) -> TurnResult:
        try:
            return await run_in_helper(
                self._context.session.user_id, HELPER_CPU_SECONDS, function, self._program, *args
            )
        except TooCostly:
            return TurnResult([], [], error="The script's calls took too much time or memory.")

    async def _replay(self) -> bool:
        """Make the snapshot again after an upgrade of the interpreter. False if the workflow has failed."""
        all_steps = WorkflowStep.objects.filter(workflow_id=self._context.session.pk).order_by("number")
        steps = await self._context.services.reader.run(lambda: list(all_steps))
        turns: dict[int, dict[int, StepAnswer]] = defaultdict(dict)
        for step in steps:
            if step.turn and step.answer:
                turns[step.turn][step.number] = step.answer
        earlier = [ScriptCall(step.call_id, step.function, step.arguments, step.line) for step in steps]
        did = await self._interpret(interpreter.replay, earlier, [turns[number] for number in sorted(turns)])
        if not did.paused:
            await self._journal.write(workflow_steps.save_turn, self._turns, [], did, interpreter.VERSION)
            return False
        for step, request in zip(steps, did.requests, strict=True):
            step.call_id = request.call_id
        self._paused = did.paused
        await self._journal.write(workflow_steps.save_replay, steps, did.paused.snapshot, interpreter.VERSION)
        return True

    async def _carry_out(self, steps: list[WorkflowStep]) -> None:
        self._journal.require_same_settings()
        by_function = defaultdict(list)
        reused = []
        for step in steps:
            if self._reusable and (earlier := self._reusable.get(workflow_steps.reuse_key(step))):
                reused.append((step, earlier.pop(0)))
            else:
                by_function[step.function].append(step)
        if reused:
            await self._journal.write(workflow_steps.save_answers, reused, True)
        for function, start in (("agent", self._start_agents), ("followup", self._start_followups)):
            for first in range(0, len(by_function[function]), CALLS_PER_COMMIT):
                await start(by_function[function][first : first + CALLS_PER_COMMIT])
        if by_function["sleep"]:
            await self._answer([(step, {"value": None}) for step in by_function["sleep"]])
        # One at a time, and only for a while: the script may have more agents to start meanwhile.
        until = time.monotonic() + COMMAND_SECONDS_A_TURN
        for step in steps:
            if step.function in workspace_calls.FUNCTIONS and time.monotonic() < until:
                answer = await workspace_calls.FUNCTIONS[step.function](self._context, self._calls, step)
                await self._answer([(step, answer)])

    async def _start_agents(self, steps: list[WorkflowStep]) -> None:
        options = [ChildOptions.of(AgentCall.model_validate(step.arguments)) for step in steps]
        setups = await set_up(self._context, set(options), f"{self._context.session.uid}-{steps[0].number}")
        wanted: list[tuple[WorkflowStep, ChildSetup]] = []
        for step, setup in zip(steps, map(setups.__getitem__, options), strict=True):
            if isinstance(setup, ToolError):
                self._journal.defer(workflow_steps.save_answers, [(step, {"error": str(setup)})])
            else:
                wanted.append((step, setup))
        await self._journal.write(workflow_steps.start_agents, wanted)

    async def _start_followups(self, steps: list[WorkflowStep]) -> None:
        valid = []
        for step in steps:
            try:
                if schema := step.arguments.get("result_schema"):
                    await require_valid_schema(self._context.session.user_id, schema)
                valid.append(step)
            except ToolError as error:
                self._journal.defer(workflow_steps.save_answers, [(step, {"error": str(error)})])
        await self._journal.write(workflow_steps.start_followups, valid)

    async def _answer(self, answers: list[tuple[WorkflowStep, StepAnswer]]) -> None:
        await self._journal.write(workflow_steps.save_answers, answers)
