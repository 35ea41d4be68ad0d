"""Runs a script for one turn: from where it waited until it must wait again.

Monty runs it in a process of its own, which reaches nothing but what is answered here. Answering can keep a
core busy for the whole turn, so call these functions in a helper process.
"""

import os
import re
import signal
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from typing import Any

import orjson
import pydantic_monty as monty

from sessions_app.common.strings import storable, storable_json

from .formats import Paused, Program, ScriptCall, StepAnswer, TurnResult
from .functions import FUNCTIONS, read_call

VERSION = monty.__version__
TURN_SECONDS = 20
KILL_AFTER_SECONDS = 25  # Monty's own limit starts again at each call that the script makes
MOST_MEMORY = 512 << 20
MOST_STEPS = 1_000_000
LARGEST_RESULT = 4 << 20
LINES_A_TURN, LONGEST_LINE, LONGEST_ERROR = 200, 2000, 3000
TOO_SLOW = f"The script computed for over {TURN_SECONDS} seconds with no wait."
DIVERGED = (
    "After an upgrade the script was run again from its saved answers, and made other calls than before."
)
NOT_AWAITED = re.compile(rb'"<coroutine [\w ()]+>"')  # Monty hands a coroutine over as this string

Answers = dict[int, StepAnswer]  # by call id


def start(program: Program) -> TurnResult:
    turn = _Turn(program, 0, 0)
    return turn.run(turn.begin)


def resume(program: Program, paused: Paused, answers: Answers) -> TurnResult:
    turn = _Turn(program, paused.steps_asked, paused.agents_asked)

    def go_on(session: monty.MontySession) -> Any:
        return _deliver(session.load_snapshot(paused.snapshot, print_callback=turn.print), answers)

    return turn.run(go_on)


def replay(program: Program, earlier: list[ScriptCall], turns: list[dict[int, StepAnswer]]) -> TurnResult:
    """Make a snapshot again by running the script on the answers of each turn, which are by step number.

    The result lists all the requests from the first, as their call ids may have changed.
    """
    turn = _Turn(program, 0, 0)

    def run_again(session: monty.MontySession) -> Any:
        state = turn.until_it_waits(turn.begin(session))
        for answers in turns:
            if not isinstance(state, monty.FutureSnapshot) or max(answers) >= len(turn.requests):
                raise _Stop(DIVERGED)
            turn.began = time.monotonic()
            by_call = {turn.requests[number].call_id: answer for number, answer in answers.items()}
            state = turn.until_it_waits(_deliver(state, by_call))
        if [request[1:3] for request in turn.requests] != [request[1:3] for request in earlier]:
            raise _Stop(DIVERGED)
        return state

    return turn.run(run_again, KILL_AFTER_SECONDS * 10)._replace(log=[])


class _Stop(Exception):
    """The script must not go on. The message says why."""


class _Turn:
    def __init__(self, program: Program, steps_asked: int, agents_asked: int) -> None:
        self.program, self.steps_asked, self.agents_asked = program, steps_asked, agents_asked
        self.requests: list[ScriptCall] = []
        self.began = time.monotonic()
        self._log: list[str] = []
        self._lines_left_out = 0
        self._line_ends = list(accumulate(len(line) + 1 for line in program.script.encode().split(b"\n")))

    def run(
        self, first: Callable[[monty.MontySession], Any], seconds: float = KILL_AFTER_SECONDS
    ) -> TurnResult:
        try:
            with _interpreter(self.program, seconds) as session:
                state = self.until_it_waits(first(session))
                if isinstance(state, monty.MontyComplete):
                    return TurnResult([], self._lines(), result=_as_json(state.output))
                return TurnResult(
                    self.requests, self._lines(), Paused(state.dump(), self.steps_asked, self.agents_asked)
                )
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as raised:
            error = raised.display().replace('File "<python-input-0>", line', "Line")[-LONGEST_ERROR:]
        except monty.MontyError as raised:
            error = (
                TOO_SLOW
                if time.monotonic() - self.began > TURN_SECONDS
                else f"The interpreter failed: {raised}"
            )
        except _Stop as stop:
            error = str(stop)
        return TurnResult([], self._lines(), error=storable(error))

    def begin(self, session: monty.MontySession) -> Any:
        return session.feed_start(
            self.program.script, inputs={"args": self.program.args}, print_callback=self.print
        )

    def print(self, stream: str, text: str) -> None:
        for line in text.splitlines():
            self._add_line(line)

    def until_it_waits(self, state: Any) -> monty.FutureSnapshot | monty.MontyComplete:
        while not isinstance(state, monty.FutureSnapshot | monty.MontyComplete):
            if time.monotonic() - self.began > TURN_SECONDS:
                raise _Stop(f"Line {self._line_of(state)}: {TOO_SLOW}")
            if isinstance(state, monty.NameLookupSnapshot):
                name = state.variable_name
                state = (
                    state.resume(value=_function_called(name))
                    if name in (*FUNCTIONS, "log")
                    else state.resume()
                )
            elif state.function_name == "asyncio.sleep":
                state = state.resume(self._answer("sleep", state))
            elif state.is_os_function:
                state = state.resume_not_handled()
            else:
                state = state.resume(self._answer(state.function_name, state))
        return state

    def _answer(self, function: str, call: monty.FunctionSnapshot) -> monty.ExternalResult:
        if function == "log":
            self._add_line(" ".join(map(str, call.args)))
            return {"return_value": None}
        if function not in FUNCTIONS:
            return {"exception": NameError(f"name {function!r} is not defined")}
        try:
            arguments = storable_json(read_call(function, call.args, call.kwargs))
        except TypeError as error:
            return {"exception": error}
        if self.steps_asked >= MOST_STEPS:
            raise _Stop(f"Line {self._line_of(call)}: A script may make {MOST_STEPS:,} calls.")
        if function == "agent":
            if self.agents_asked == (most := self.program.most_agents):
                return {
                    "exception": RuntimeError(f"This would be agent {most + 1}, and most_agents is {most}.")
                }
            self.agents_asked += 1
        self.steps_asked += 1
        self.requests.append(ScriptCall(call.call_id, function, arguments, self._line_of(call)))
        return {"future": ...}

    def _line_of(self, state: Any) -> int:
        return bisect_right(self._line_ends, state.position.start) + 1

    def _add_line(self, line: str) -> None:
        if len(self._log) < LINES_A_TURN:
            self._log.append(storable(line[:LONGEST_LINE]))
        else:
            self._lines_left_out += 1

    def _lines(self) -> list[str]:
        return self._log + [f"[{self._lines_left_out:,} more lines]"] * bool(self._lines_left_out)


@contextmanager
def _interpreter(program: Program, seconds: float) -> Iterator[monty.MontySession]:
    limits = monty.ResourceLimits(
        max_turn_duration_secs=TURN_SECONDS, max_memory=MOST_MEMORY, max_suspensions=2**31
    )
    seed = monty.RandomSeed(seed=program.started_at.timestamp())
    policy = monty.OSPolicy(datetime=program.started_at, sleep="call_host", random_start=seed)
    with monty.Monty(max_processes=1) as pool, pool.checkout(limits=limits, os_policy=policy) as session:
        watchdog = threading.Timer(seconds, _kill, [session.worker_pid])
        watchdog.start()
        try:
            yield session
        finally:
            watchdog.cancel()


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _deliver(state: Any, answers: Answers) -> Any:
    """Give a waiting script its answers. Those that it no longer waits for are dropped."""
    awaited = set(state.pending_call_ids)
    return state.resume(
        {
            call_id: {"exception": RuntimeError(answer["error"])}
            if "error" in answer
            else {"return_value": answer["value"]}
            for call_id, answer in answers.items()
            if call_id in awaited
        }
    )


def _function_called(name: str) -> Callable[..., None]:
    """A value by which the script can pass one of its functions around. Monty keeps only its name."""

    def function() -> None: ...

    function.__name__ = function.__qualname__ = name
    return function


def _as_json(value: Any) -> str:
    try:
        text = orjson.dumps(value, default=_as_list, option=orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise _Stop(f"The script's last expression is not a JSON value: {error}.") from None
    if NOT_AWAITED.search(text):
        raise _Stop("The script's last expression holds a call that it did not await.")
    if len(text) > LARGEST_RESULT:
        raise _Stop(f"The script's result is over {LARGEST_RESULT >> 20} MiB. Return a summary.")
    return text.decode()


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset | tuple):
        return list(value)
    raise TypeError
