"""Progress in a terminal. Whatever a model wrote goes in as `Text`, which rich never reads as markup."""

from collections.abc import Iterator
from datetime import datetime

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from config.command_line.frontend import wording
from config.command_line.frontend.follower import Update
from config.command_line.frontend.task_board import ShownTask, TaskNews
from sessions_app.common.strings import counted
from sessions_app.common.terminal_text import one_line

from .progress import Progress

COLOURS = {"RUNNING": "cyan", "RECOVERING": "yellow"}


class LiveProgress(Progress):
    def __init__(self, began: datetime) -> None:
        super().__init__(began)
        self._console = Console(stderr=True)
        self._spinner = Spinner("dots")
        self._live: Live | None = None

    def say(self, line: str) -> None:
        self._console.print(Text(line))

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _draw(self, update: Update) -> None:
        if not self._live:
            self._live = Live(
                console=self._console, transient=True, redirect_stdout=False, refresh_per_second=8
            )
            self._live.start()
        self._live.update(live_lines(update, self._spinner, self.began, self._console.height - 4))

    def _task_lines(self, tasks: TaskNews) -> Iterator[str]:
        return ended_task_lines(tasks)


def ended_task_lines(tasks: TaskNews) -> Iterator[str]:
    for task in tasks.changed:
        if not task.execution.is_running:  # until then it has a live line
            yield from wording.task_lines(task)


def live_lines(update: Update, spinner: Spinner, began: datetime, most: int) -> RenderableType:
    """A line for each running task, up to `most`, and one for the session."""
    running = update.tasks.running
    shown = running[: max(1, most)]
    doing = "Working"
    if update.session.waiting_for_subagents:
        workflows = sum(bool(task.workflow) for task in running)
        counts = {"subagent": len(running) - workflows, "workflow": workflows}
        doing = "Waiting for " + (
            " and ".join(counted(n, kind) for kind, n in counts.items() if n) or "results"
        )
    hidden = f" ({len(running) - len(shown):,} not shown)" if len(running) > len(shown) else ""
    spinner.update(text=Text(f"{doing}{hidden}  {wording.elapsed(began)}"))
    return Group(*map(_live_line, shown), spinner)


def _live_line(task: ShownTask) -> Text:
    execution = task.execution
    line = Text(f"  #{execution.pk} {one_line(execution.title, 40)}  ", no_wrap=True, overflow="ellipsis")
    line.append(execution.status.lower(), COLOURS[execution.status])
    line.append(f"  {wording.elapsed(execution.created_at)}  {wording.task_progress(task)}")
    line.append(f"  {one_line(execution.current_tool, 20)}", "dim")
    return line
