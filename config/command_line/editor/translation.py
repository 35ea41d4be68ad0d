"""Turns a session's frames and tasks into the protocol's session updates."""

import itertools
import secrets
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from config.command_line.frontend import wording
from config.command_line.frontend.runtime import Runtime
from config.command_line.frontend.task_board import TaskNews
from sessions_app.common.strings import Json
from sessions_app.models import ENDED, Role, Session
from sessions_app.models.todo_lists import TodoList, TodoStep, current_steps
from sessions_app.tools import update_plan

from . import call_cards
from .selectors import selectors_of

CHUNK_OF_DELTA = {"content_delta": "agent_message_chunk", "thinking_delta": "agent_thought_chunk"}
TASK_STATUSES = {"COMPLETED": "completed", "FAILED": "failed", "CANCELLED": "failed"}
LOG_LINES = 20


def chunk(kind: str, text: str, message_id: str | None = None) -> Json:
    content = {"type": "text", "text": text}
    return {"sessionUpdate": kind, "content": content, "messageId": message_id or secrets.token_hex(8)}


def notice(text: str) -> Json:
    """Retinue's own words. Not every editor starts a paragraph at a new message's id."""
    return chunk("agent_message_chunk", f"\n\n{text}\n\n")


class AppendOnlyText:
    """One part of a reply. An editor can only append, so text that was sent is never sent again."""

    def __init__(self, kind: str) -> None:
        self._kind, self._id = kind, secrets.token_hex(8)
        self._draft = self._sent = ""

    def extend(self, offset: int, text: str) -> Iterator[Json]:
        self._draft = self._draft[:offset] + text
        if self._sent.startswith(self._draft):
            return
        if self._draft.startswith(self._sent):
            yield chunk(self._kind, self._draft[len(self._sent) :], self._id)
        else:  # a new attempt says something else
            self._id = secrets.token_hex(8)
            yield chunk(self._kind, f"\n\n{self._draft}", self._id)
        self._sent = self._draft


@dataclass
class ShownCall:
    id: str  # a model may use its own id twice, and the protocol may not
    name: str
    arguments: Json
    has_diff: bool
    output: str = ""


class Translator:
    def __init__(self, runtime: Runtime, session: Session) -> None:
        self.calls: dict[str, ShownCall] = {}  # those with no result yet, by the model's id
        self.own_messages: set[int] = set()  # which the editor sent, and so shows already
        self._runtime, self._title = runtime, session.title
        self._streams: dict[str, AppendOnlyText] = {}
        self._tasks: dict[int, Json] = {}  # as last shown
        self._logs: dict[int, list[str]] = {}

    async def of_frames(self, session: Session, frames: list[Json]) -> AsyncIterator[Json]:
        for frame in frames:
            kind, data = frame["type"], frame["data"]
            if kind == "message_saved" and data["role"] == Role.TOOL:
                updates = await self._result(session, frame)
            elif kind == "session_updated":
                options = (await self._runtime.call(selectors_of, session))["configOptions"]
                updates = [
                    {"sessionUpdate": "current_mode_update", "currentModeId": session.permission_level},
                    {"sessionUpdate": "config_option_update", "configOptions": options},
                ]
            elif kind in ("history_rewound", "history_restored"):
                text = "The conversation was rewound or restored. Open it again to see it as it now is."
                updates = [notice(text), _plan(await self._runtime.call(current_steps, session.pk))]
            else:
                updates = list(self._of_frame(session, frame))
            for update in updates:
                yield update
        if session.title != self._title:
            self._title = session.title
            yield {"sessionUpdate": "session_info_update", "title": session.title}

    def of_tasks(self, tasks: TaskNews) -> Iterator[Json]:
        """Show each subagent and workflow as a call that lasts as long as it does."""
        for task, line in tasks.log:
            self._logs[task.execution.pk] = [*self._logs.get(task.execution.pk, [])[-LOG_LINES:], line]
        for task in itertools.chain(tasks.changed, tasks.running):
            execution = task.execution
            lines = [wording.task_progress(task)] if execution.is_running else list(wording.task_lines(task))
            text = "\n".join([*self._logs.get(execution.pk, []), *lines])
            kind = "Workflow" if execution.is_workflow else "Subagent"
            fields = {
                "toolCallId": f"task-{execution.pk}",
                "title": f"{kind} {wording.task_name(execution)}",
                "status": TASK_STATUSES.get(execution.status, "in_progress"),
                "content": [call_cards.output_content(text)],
            }
            if (shown := self._tasks.get(execution.pk)) != fields:
                self._tasks[execution.pk] = fields
                yield {"sessionUpdate": "tool_call_update" if shown else "tool_call", **fields}

    def _of_frame(self, session: Session, frame: Json) -> Iterator[Json]:
        kind, data = frame["type"], frame["data"]
        if kind == "session_status" and data["phase"] in ENDED:
            self._streams.clear()  # a reply that was cut short is never saved
        if kind in CHUNK_OF_DELTA:
            yield from self._stream(CHUNK_OF_DELTA[kind]).extend(data["offset"], data["text"])
        elif kind == "message_saved" and data["role"] == Role.ASSISTANT:
            yield from self._reply(session, frame)
        elif kind == "message_saved" and data["messageId"] not in self.own_messages:
            names = [f"\n[{each['name']}]" for each in data["metadata"].get("attachments", ())]
            yield chunk("user_message_chunk", data["content"] + "".join(names))
        elif kind == "assistant_message_saved":
            card = {"toolCallId": f"card-{data['messageId']}", "status": TASK_STATUSES[data["status"]]}
            title = f"Result of {data['metadata']['backgroundSubagentCompletion']['title']}"
            content = [call_cards.text_content(data["content"])]
            yield {"sessionUpdate": "tool_call", "title": title, "content": content, **card}
        elif kind == "command_output" and (call := self.calls.get(data["toolCallId"])):
            call.output = (call.output + data["text"])[-call_cards.LONGEST_OUTPUT :]
            yield call_update(call.id, status="in_progress", content=[call_cards.output_content(call.output)])
        elif text := wording.notice_for(frame):
            yield notice(text)

    def _stream(self, kind: str) -> AppendOnlyText:
        return self._streams.get(kind) or self._streams.setdefault(kind, AppendOnlyText(kind))

    def _reply(self, session: Session, frame: Json) -> Iterator[Json]:
        data = frame["data"]
        yield from self._stream("agent_thought_chunk").extend(0, frame.get("reasoning", ""))
        yield from self._stream("agent_message_chunk").extend(0, data["content"])
        self._streams.clear()
        for call in data["toolCalls"]:
            arguments = wording.arguments_of(call)
            fields = call_cards.card(session, call["name"], arguments)
            shown = ShownCall(
                f"{data['messageId']}-{call['id']}", call["name"], arguments, "content" in fields
            )
            self.calls[call["id"]] = shown
            yield {"sessionUpdate": "tool_call", "toolCallId": shown.id, "status": "in_progress", **fields}

    async def _result(self, session: Session, frame: Json) -> list[Json]:
        data = frame["data"]
        if not (call := self.calls.pop(data["toolCallId"], None)):  # it began before the session was resumed
            return []
        output = [call_cards.output_content(wording.result_text(data))]
        if data["metadata"].get("failed") or data["metadata"].get("exit_code"):
            return [call_update(call.id, status="failed", content=output)]
        if call.has_diff:
            return [call_update(call.id, status="completed")]
        diff = await self._runtime.call(
            call_cards.write_diff, session, call.name, call.arguments, frame["seq"]
        )
        updates = [call_update(call.id, status="completed", content=diff or output)]
        if call.name == update_plan.TOOL.name:
            lists = TodoList.objects.filter(session=session, tool_call_id=data["toolCallId"]).order_by("id")
            saved = await self._runtime.call(lists.last)
            updates.append(_plan(saved.steps if saved else []))
        return updates


def call_update(call_id: str, **fields: object) -> Json:
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id, **fields}


def _plan(steps: list[TodoStep]) -> Json:
    entries = [
        {
            "content": step["text"],
            "priority": "medium",
            "status": "completed" if step["status"] == "done" else step["status"],
        }
        for step in steps
    ]
    return {"sessionUpdate": "plan", "entries": entries}
