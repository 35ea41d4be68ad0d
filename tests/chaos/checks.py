"""What must hold after a storm. Each check lists the cases in which it does not."""

import re
from collections import Counter
from dataclasses import dataclass

from tests.support.scripted_model import text_of

from .model import NOTE, STEER

RESULT = re.compile(r"RESULT\(([^)]*)\)")


@dataclass
class Evidence:
    families: list
    histories: dict  # the longest request of each conversation
    sessions: list  # id, phase, last seq, and whether it has a claim or work owed
    refusals: list
    rewritten: list
    left_over: list
    callers: dict  # model calls, by worker
    errors: list  # failed requests, tracebacks, and processes that ended by themselves


def deliveries(evidence):
    """Each thing that must arrive exactly once, with how often it did."""
    for family in evidence.families:
        name, plan = family.name, family.plan
        text = "\n".join(map(text_of, evidence.histories.get(name, [])))
        due = list(plan.children)
        if plan.style == "steer":
            # A child that had already ended reports once more, and one that had not reports only then.
            due = [*due[len(family.executions) == len(due) :], f"{due[0]} steered"]
        read = Counter(RESULT.findall(text))
        yield from ((f"the result of {child}", read.pop(child, 0)) for child in due)
        yield from ((f"{extra!r}, which {name} was not due", 1 + count) for extra, count in read.items())
        if plan.interrupted:
            yield f"the user's message to {name}", text.count(NOTE)
        if plan.style == "steer":
            steered = map(text_of, evidence.histories.get(plan.children[0], []))
            yield f"the steering of {plan.children[0]}", "".join(steered).count(STEER)
        cards = [
            each["metadata"].get("backgroundSubagentCompletion") for each in family.messages[family.session]
        ]
        shown = Counter(card["execution_id"] for card in cards if card)
        for execution in family.executions:
            if execution["invocation_type"] != "DELEGATE":
                yield f"the card of task {execution['task_id']}", shown[execution["task_id"]]


def results_lost(evidence):
    return [what for what, count in deliveries(evidence) if count == 0]


def read_twice(evidence):
    return [what for what, count in deliveries(evidence) if count > 1]


def commands_run_twice(evidence):
    written = Counter(line for family in evidence.families for line in family.lines)
    return [line for line, count in written.items() if count > 1]


def command_reports(evidence):
    """Each command's line, and what the model was told of it."""
    for child, history in evidence.histories.items():
        asked = [each["tool_calls"][0]["function"]["name"] for each in history if each.get("tool_calls")]
        told = [text_of(each) for each in history if each["role"] == "tool"]
        yield from ((f"{child}/{step}", told[step]) for step, tool in enumerate(asked) if tool == "shell")


def commands_misreported(evidence):
    """The model must be told either that a command was cut short, or truly that it ran."""
    written = {line for family in evidence.families for line in family.lines}
    return [
        f"{line}: {told}"
        for line, told in command_reports(evidence)
        if "cut short" not in told and not (line in written and "[exit code 0]" in told)
    ]


def sessions_stuck_or_failed(evidence):
    started = {family.session for family in evidence.families}
    return [
        f"session {pk} is {phase}{', with work owed' * owed}"
        for pk, phase, _, owed in evidence.sessions
        if owed or (phase != "COMPLETED" and (phase != "IDLE" or pk in started))
    ]


def frames_missing_or_out_of_order(evidence):
    last = {pk: seq for pk, _, seq, _ in evidence.sessions}
    faults = []
    for family in evidence.families:
        for session, feed in family.feeds.items():
            faults += feed.disorder
            had = [frame["data"]["messageId"] for frame in feed.frames if "messageId" in frame["data"]]
            stored = [message["id"] for message in family.messages[session]]
            if len(feed.frames) != last[session] or had != stored:
                faults.append(f"session {session}: {len(feed.frames)} frames of {last[session]}")
    return faults


def requests_refused(evidence):
    return evidence.refusals


def histories_rewritten(evidence):
    return evidence.rewritten


def processes_left_over(evidence):
    return evidence.left_over


def workers_left_idle(evidence):
    fair = sum(evidence.callers.values()) / len(evidence.callers)
    return [f"{name} made {calls} calls" for name, calls in evidence.callers.items() if calls < fair / 5]


def unexpected_errors(evidence):
    return evidence.errors


CHECKS = (
    results_lost,
    read_twice,
    commands_run_twice,
    commands_misreported,
    sessions_stuck_or_failed,
    frames_missing_or_out_of_order,
    requests_refused,
    histories_rewritten,
    processes_left_over,
    workers_left_idle,
    unexpected_errors,
)


def broken(evidence):
    return {check.__name__: cases for check in CHECKS if (cases := check(evidence))}
