"""Progress in a terminal. Whatever a model wrote goes in as `Text`, which rich never reads as markup."""

from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from sessions_app.common.strings import counted
from sessions_app.common.terminal_text import one_line
from subagents_app.models import SubagentExecution

from .progress import Progress, elapsed
from .task_state import Snapshot

COLOURS = {"RUNNING": "cyan", "RECOVERING": "yellow"}


class LiveProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self._console = Console(stderr=True)
        self._spinner = Spinner("dots")
        self._live: Live | None = None

    def say(self, line: str) -> None:
        self._console.print(Text(line))

    def show(self, snapshot: Snapshot) -> None:
        super().show(snapshot)
        if not self._live:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
        session = snapshot.session
        running = [execution for execution in snapshot.executions if execution.is_running]
        shown = running[: max(1, self._console.height - 4)]
        doing = (
            f"Waiting for {counted(len(running), 'subagent')}" if session.waiting_for_subagents else "Working"
        )
        hidden = f" ({len(running) - len(shown):,} not shown)" if len(running) > len(shown) else ""
        self._spinner.update(text=Text(f"{doing}{hidden}  {elapsed(session.created_at)}"))
        self._live.update(Group(_table(shown), self._spinner), refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _changed(self, execution: SubagentExecution) -> Iterator[str]:
        if not execution.is_running:  # until then it has a live line
            yield from super()._changed(execution)


def _table(executions: list[SubagentExecution]) -> Table:
    table = Table.grid(*(Column(no_wrap=True) for _ in range(5)), padding=(0, 2))
    for execution in executions:
        table.add_row(
            Text(f"  #{execution.pk} {one_line(execution.title)}"),
            Text(execution.status.lower(), COLOURS[execution.status]),
            counted(execution.total_tool_calls, "tool call"),
            elapsed(execution.created_at),
            Text(one_line(execution.current_tool, 20), "dim"),
        )
    return table
