"""How a child's progress and result are put to its parent's model."""

from collections import defaultdict
from functools import cache

import orjson

from sessions_app.actions.messages import new_message
from sessions_app.common.strings import Json, to_json
from sessions_app.models import FileChange, Message, Role, Session
from sessions_app.models.formats import (
    ResultPlace,
)
from sessions_app.store.tx import Tx

from .actions.delivery import mark_read
from .models import SubagentExecution

WHOLE_RESULT = 30_000
LATEST_OUTPUT = 2000
TERSE_BELOW = 400
ESSENTIALS = {"task_id", "status", "result", "next_offset", "merge"}
LISTED_FILES = 50


def handle(execution: SubagentExecution) -> Json:
    return {
        **({"workflow_id": execution.pk} if execution.is_workflow else {}),
        "task_id": execution.pk,
        "child_session_id": execution.child_id,
        "title": execution.title,
        "status": execution.status,
        **({"merge": execution.merge} if execution.merge else {}),
    }


def progress(execution: SubagentExecution, output_length: int) -> Json:
    counts = ("total_rounds", "total_tool_calls", "total_prompt_tokens", "total_completion_tokens")
    latest = {"latest_output": execution.latest_output[:output_length]}
    return handle(execution) | {name: getattr(execution, name) for name in counts} | latest


def result_part(execution: SubagentExecution, offset: int = 0) -> Json:
    """As much of a result as one report holds. A JSON result that fits is given as that value."""
    end = offset + WHOLE_RESULT
    if not offset and len(execution.result) <= end:
        return {"result": execution.value}
    part: Json = {"result": execution.result[offset:end]}
    if offset:
        part["offset"] = offset
    return part | (_read_on(execution.pk, end) if end < len(execution.result) else {})


def read_results(tx: Tx, parent: Session, executions: list[SubagentExecution]) -> list[Json]:
    """A report on each, with its result if that was unread, which it now no longer is."""
    files = _files_changed(tx, parent) if parent.has_changes and executions else {}
    reports = []
    for execution in executions:
        report = handle(execution)
        if execution.unread and not execution.workflow_id:
            mark_read(parent, execution)
            report |= result_part(execution)
            extras = {"files_changed": files.get(execution.child_id), "note": execution.note}
            report |= {name: value for name, value in extras.items() if value}
        elif not execution.is_running:
            report["note"] = (
                "There is nothing new from it. check_subagent with offset 0 gives any result again."
            )
        reports.append(report)
    return reports


def notice(tx: Tx, parent: Session, report: Json) -> Message:
    kind = "workflow" if "workflow_id" in report else "subagent"
    lines = [
        f"[Retinue] Your {kind} {to_json(report['title'])} (task_id {report['task_id']}, "
        f"child_session_id {report['child_session_id']}) has ended: {report['status']}.",
        report.get("note"),
        f"Files that it changed: {'; '.join(report['files_changed'])}" if "files_changed" in report else "",
        "What follows is its report to you, not a message from the user.\n\n",
    ]
    heading = "\n".join(filter(None, lines))
    result = _as_text(report["result"])
    content = heading + result + (f"\n\n[{report['cut']}]" if "cut" in report else "")
    status = report["status"] + (f", merge {report['merge']['state']}" if "merge" in report else "")
    where = ResultPlace(task_id=report["task_id"], status=status, start=len(heading), length=len(result))
    return new_message(tx, parent, Role.USER, content, private={"result": where})


def shorten(message: Message, limit: int) -> str:
    """Cut each result in a message to `limit` characters. At a low limit the words around them go too."""
    terse = limit < TERSE_BELOW
    if where := message.private.get("result"):
        start, task_id = where["start"], where["task_id"]
        if terse:
            more = f" [check_subagent(task_id={task_id}, offset={limit})]" * (where["length"] > limit)
            return f"[Task {task_id} {where['status']}] {message.content[start : start + limit]}{more}"
        if where["length"] <= limit:
            return message.content
        return f"{message.content[: start + limit]}\n\n[{_read_on(task_id, limit)['cut']}]"
    answer = orjson.loads(message.content)
    for report in answer.get("background_subagents", [answer]):
        if len(result := _as_text(report.get("result", ""))) > limit:
            report["result"] = result[:limit]
            report |= _read_on(report["task_id"], report.get("offset", 0) + limit)
        if "latest_output" in report:
            report["latest_output"] = report["latest_output"][:limit]
        if terse:
            for name in report.keys() - ESSENTIALS:
                del report[name]
    return to_json(
        answer | {"cut": "Read on with check_subagent(task_id, offset=next_offset)."} if terse else answer
    )


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else to_json(result)


def _read_on(task_id: int, offset: int) -> Json:
    return {
        "next_offset": offset,
        "cut": f"Cut. Read on with check_subagent(task_id={task_id}, offset={offset}).",
    }


def _files_changed(tx: Tx, parent: Session) -> dict[int, list[str]]:
    tx.flush(FileChange)
    columns = ("session_id", "path", "type", "lines_added", "lines_deleted")
    changes = list(FileChange.objects.filter(root_id=parent.pk).order_by("path").values_list(*columns))
    authors, by_child = defaultdict(list), defaultdict(list)
    for author, path, *counts in changes:
        authors[path].append(author)
        by_child[author].append((path, *counts))

    @cache
    def name_of(child: int) -> str:
        return SubagentExecution.objects.filter(child_id=child).only("title").latest("id").label

    def line(child: int, path: str, kind: str, added: int, deleted: int) -> str:
        others = ["you" if pk == parent.pk else name_of(pk) for pk in authors[path][:6] if pk != child]
        shared = f", also changed by {', '.join(others)}" if others else ""
        return f"{path} ({kind.lower()}, +{added} -{deleted}{shared})"

    listed = {}
    for child, own in by_child.items():
        own.sort(key=lambda change: len(authors[change[0]]) == 1)  # so that no shared file goes unlisted
        listed[child] = [line(child, *change) for change in own[:LISTED_FILES]]
        if len(own) > LISTED_FILES:
            listed[child].append(f"and {len(own) - LISTED_FILES} more")
    return listed
