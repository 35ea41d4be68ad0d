"""What must hold after a storm. Each check lists the cases in which it does not."""

import re
from collections import Counter
from dataclasses import dataclass

from sessions_app.workspace.types.outcomes import LOST
from tests.support.scripted_model import text_of

from .model import NOTE, STEER
from .work import STARTED, process_id

RESULT = re.compile(r"RESULT\(([^)]*)\)")
WITH_CARDS = ("BACKGROUND", "FOLLOWUP")


@dataclass
class Evidence:
    families: list
    histories: dict  # the longest request of each conversation
    sessions: list  # id, phase, last seq, and whether it has a claim or work owed
    refusals: list
    rewritten: list
    left_over: list  # processes
    copies: list  # that are still on disk
    callers: dict  # model calls, by worker
    seconds_up: dict  # by worker
    errors: list  # failed requests, tracebacks, and processes that ended by themselves


def _read_by(evidence, name):
    return "\n".join(map(text_of, evidence.histories.get(name, [])))


def tasks(evidence, kind):
    """Each task of that kind, with its family and what its calls gave."""
    for family in evidence.families:
        for task in family.plan.tasks:
            if task.kind == kind:
                history = evidence.histories.get(task.name, [])
                yield family, task, [text_of(each) for each in history if each["role"] == "tool"]


def deliveries(evidence):
    """Each thing that must arrive exactly once, with how often it did."""
    for family in evidence.families:
        name, plan = family.name, family.plan
        text = _read_by(evidence, name)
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
        carded = [
            *(each["task_id"] for each in family.executions if each["invocation_type"] in WITH_CARDS),
            *(each["workflow_id"] for each in family.workflows),
        ]
        yield from ((f"the card of task {task}", shown.pop(task, 0)) for task in carded)
        yield from ((f"a card of task {task}, which was due none", 1 + n) for task, n in shown.items())


def results_lost(evidence):
    return [what for what, count in deliveries(evidence) if count == 0]


def read_twice(evidence):
    return [what for what, count in deliveries(evidence) if count > 1]


def commands_run_twice(evidence):
    written = Counter(line for family in evidence.families for line in family.lines)
    return [line for line, count in written.items() if count > 1]


def command_reports(evidence):
    """Each command's line, and what the model was told of it."""
    for _, task, told in tasks(evidence, "commands"):
        yield from ((f"{task.name}/{step}", text) for step, text in enumerate(told))
    for _, task, told in tasks(evidence, "copy"):
        yield from ((f"{task.name}/0", text) for text in told[:1])


def commands_misreported(evidence):
    """The model must be told either that a command was cut short, or truly that it ran."""
    written = {line for family in evidence.families for line in family.lines}
    return [
        f"{line}: {told}"
        for line, told in command_reports(evidence)
        if "cut short" not in told and not (line in written and "[exit code 0]" in told)
    ]


def background_processes_misreported(evidence):
    """Its output and its ending are each read at most once, and one that did not run is not said to have."""
    faults = []
    for family, task, told in tasks(evidence, "process"):
        process = told and process_id(told[0])
        notices = _read_by(evidence, task.name).count(f"Your background process {process} ")
        # If it ended while its worker could not save the call's result, that result is its whole output.
        reads = "".join(told).count(STARTED)
        was_lost = any("cut short" in text or LOST in text for text in told)
        has_run = f"{task.name}/0" in family.lines
        if notices > 1 or reads > 1 or (reads and not has_run) or not (reads or was_lost or notices):
            faults.append(f"{task.name}: {notices} notices, and {told}")
    return faults


def copies_not_merged_once(evidence):
    faults = [
        f"the edit of {task.name} is there {count} times, after {told}"
        for family, task, told in tasks(evidence, "copy")
        if (count := family.slots.count(f"filled({task.name})")) != 1
    ]
    for family in evidence.families:
        states = [each["merge"]["state"] for each in family.executions if each["merge"]]
        if [state for state in states if state != "UNCHANGED"] != ["MERGED"] * len(family.plan.isolated):
            faults.append(f"the merges under {family.name} are {states}")
    return faults


def workflows_misreported(evidence):
    """Each starts every agent once, and its script is told that its command ran only if it did."""
    faults = []
    for family in evidence.families:
        plan = family.plan
        if plan.style == "workflow":
            found = [
                (each["status"], each["agents_started"], each["agents_ended"]) for each in family.workflows
            ]
            if found != [("COMPLETED", len(plan.tasks), len(plan.tasks))]:
                faults.append(f"the workflows of {family.name} are {family.workflows}")
            if "SCRIPT(0)" in _read_by(evidence, family.name) and plan.script_line not in family.lines:
                faults.append(f"{plan.script_line} was not written")
    return faults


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


def copies_left_over(evidence):
    return evidence.copies + [branch for family in evidence.families for branch in family.branches]


def workers_left_idle(evidence):
    rate = sum(evidence.callers.values()) / sum(evidence.seconds_up.values())
    return [
        f"{name} made {calls} calls"
        for name, calls in evidence.callers.items()
        if calls < rate * evidence.seconds_up[name] / 5
    ]


def unexpected_errors(evidence):
    return evidence.errors


CHECKS = (
    results_lost,
    read_twice,
    commands_run_twice,
    commands_misreported,
    background_processes_misreported,
    copies_not_merged_once,
    workflows_misreported,
    sessions_stuck_or_failed,
    frames_missing_or_out_of_order,
    requests_refused,
    histories_rewritten,
    processes_left_over,
    copies_left_over,
    workers_left_idle,
    unexpected_errors,
)


def broken(evidence):
    return {check.__name__: cases for check in CHECKS if (cases := check(evidence))}
