"""What the chat shows of a session: the lines that stay, and those that change in place."""

from collections.abc import Iterator

from django.utils import timezone
from rich.console import Group, RenderableType
from rich.spinner import Spinner
from rich.text import Text

from config.command_line.frontend import wording
from config.command_line.frontend.follower import Update
from config.command_line.terminal.live import ended_task_lines, live_lines
from sessions_app.actions.planned_work import has_plan_to_carry_out
from sessions_app.common.strings import Json
from sessions_app.common.terminal_text import inert, one_line
from sessions_app.models import Phase, Role, Session
from sessions_app.tools import update_plan

from .streamed_markdown import StreamedMarkdown

TAIL_CHARACTERS, TAIL_LINES = 2000, 4  # of reasoning or a command's output
STEP_MARKS = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
HISTORY_NOTICES = {
    "history_rewound": "The conversation was rewound.",
    "history_restored": "The rewind was taken back.",
}


def dim(line: str) -> Text:
    return Text(line, "dim")


def with_diff_colours(text: str) -> Text:
    lines = inert(text).replace("\r\n", "\n").split("\n")
    return Text("\n").join(Text(line, DIFF_STYLES.get(line[:1], "")) for line in lines)


class ChatView:
    def __init__(self) -> None:
        self.update: Update | None = None
        self._reply, self._spinner = StreamedMarkdown(), Spinner("dots")
        self._tail = ""
        self._plans: dict[str, Json] = {}  # the arguments of update_plan calls that have no result yet
        self._began = timezone.now()

    def take(self, update: Update) -> Iterator[RenderableType]:
        """Give the lines that an update adds."""
        before, self.update = self.update, update
        if update.session.is_active and not (before and before.session.is_active):
            self._began = timezone.now()
        yield from self.of_frames(update.frames)
        yield from map(dim, (*wording.log_lines(update.tasks), *ended_task_lines(update.tasks)))
        phases = [frame["data"]["phase"] for frame in update.frames if frame["type"] == "session_status"]
        if phases and not update.session.is_active:
            self._reply, self._tail = StreamedMarkdown(), ""
            yield from ending_lines(update.session)

    def of_frames(self, frames: list[Json]) -> Iterator[RenderableType]:
        for frame in frames:
            kind, data = frame["type"], frame["data"]
            if kind == "content_delta":
                self._tail = ""
                yield from self._reply.extend(data["offset"], data["text"])
            elif kind in ("thinking_delta", "command_output"):
                self._tail = ((self._tail if data["offset"] else "") + data["text"])[-TAIL_CHARACTERS:]
            elif kind == "message_saved":
                yield from self._message(data)
            elif kind == "file_change" and data["type"] != "NONE":
                counts = f"+{data['linesAdded']} -{data['linesDeleted']}"
                yield dim(f"  {data['type'].lower()} {one_line(data['path'])} {counts}")
            elif text := HISTORY_NOTICES.get(kind) or wording.notice_for(frame):
                yield Text(text, "yellow")

    def live(self, most_tasks: int) -> RenderableType:
        if not self.update or not self.update.session.is_active:
            return Group()
        tail = [Text(one_line(line), "dim", no_wrap=True) for line in self._tail.splitlines()[-TAIL_LINES:]]
        tasks = live_lines(self.update, self._spinner, self._began, most_tasks)
        return Group(*filter(None, [self._reply.live()]), *tail, tasks)

    def _message(self, data: Json) -> Iterator[RenderableType]:
        metadata = data["metadata"]
        if data["role"] == Role.USER:
            yield Text(f"› {inert(data['content'])}", "bold")
            yield from (
                dim(f"  attached {one_line(each['name'])}") for each in metadata.get("attachments", ())
            )
            yield Text()
            return
        self._tail = ""
        if data["role"] == Role.ASSISTANT:
            yield from self._reply.finish(data["content"])
            for call in data["toolCalls"]:
                yield Text(wording.call_line(call), "cyan")
                if call["name"] == update_plan.TOOL.name:
                    self._plans[call["id"]] = wording.arguments_of(call)
            return
        plan = self._plans.pop(data["toolCallId"], None)
        if word := next((word for word in ("denied", "stopped") if metadata.get(word)), None):
            yield dim(f"  {one_line(metadata['tool'])} was {word}")
        elif metadata.get("failed"):
            yield Text(f"  {one_line(metadata['tool'])} failed: {one_line(wording.result_text(data))}", "red")
        elif code := metadata.get("exit_code"):
            yield Text(f"  exit code {code}", "red")
        elif plan:
            yield from (
                Text(f"  {STEP_MARKS[step['status']]} {one_line(step['text'])}") for step in plan["steps"]
            )


def ending_lines(session: Session) -> Iterator[Text]:
    if session.phase == Phase.FAILED:
        yield Text(f"Failed: {one_line(session.error, 2000)}", "red")
        yield dim("/retry goes on, and /model changes the model.")
    elif session.phase == Phase.CANCELLED:
        yield Text(f"Stopped. {one_line(session.error)}", "yellow")
    elif has_plan_to_carry_out(session):
        yield dim("/go carries out the plan.")
