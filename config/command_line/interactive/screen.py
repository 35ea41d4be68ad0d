"""The terminal itself. Printed lines scroll away as usual, above live lines, the input and a status line."""

import io
import sys
from collections.abc import Iterable
from typing import Protocol

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_done
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import ConditionalContainer, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.console import Console, RenderableType

KEPT_ROWS = 6  # for the input and the status line
DRAW_SECONDS = 0.05


class ScreenOwner(Protocol):
    def entered(self, text: str) -> None: ...
    def interrupted(self) -> None: ...
    def leave(self) -> None: ...
    def live(self, rows: int) -> RenderableType: ...
    def status(self) -> str: ...
    def prompt(self) -> str: ...


class ChatScreen:
    def __init__(self, owner: ScreenOwner, completer: Completer) -> None:
        self._owner = owner
        self._input = Buffer(multiline=True, completer=completer, complete_while_typing=True)
        live = Window(FormattedTextControl(self._live_text), dont_extend_height=True)
        control = BufferControl(self._input, input_processors=[BeforeInput(owner.prompt, "bold")])
        field = Window(control, wrap_lines=True, dont_extend_height=True)
        status = Window(FormattedTextControl(owner.status), height=1, style="ansibrightblack")
        parts = HSplit([live, field, CompletionsMenu(max_height=8), status])
        output = Vt100_Output.from_pty(sys.stdout)
        output.enable_cpr = False  # asking for the cursor's position serves only a full-screen layout
        self._app: Application[None] = Application(
            Layout(ConditionalContainer(parts, ~is_done), focused_element=field),
            key_bindings=self._keys(),
            erase_when_done=True,
            min_redraw_interval=DRAW_SECONDS,
            output=output,
        )

    async def run(self) -> None:
        """Take keys until this is cancelled."""
        await self._app.run_async(handle_sigint=False, set_exception_handler=False)

    @property
    def typed(self) -> str:
        return self._input.text

    def offer(self, text: str) -> None:
        """Put text in the input for editing, unless something has been typed there."""
        if not self.typed:
            self._input.document = Document(text)

    def redraw(self) -> None:
        self._app.invalidate()

    def print(self, lines: Iterable[RenderableType]) -> None:
        if text := self._as_ansi(lines):
            self._app.renderer.erase()
            self._app.output.write_raw(text)
            self._app.output.enable_bracketed_paste()  # or a paste before the next drawing would be sent
            self._app.output.flush()
        self.redraw()

    def _as_ansi(self, lines: Iterable[RenderableType]) -> str:
        text, width = io.StringIO(), self._app.output.get_size().columns - 1
        console = Console(file=text, force_terminal=True, color_system="standard", width=width)
        for line in lines:
            console.print(line)
        return text.getvalue()

    def _live_text(self) -> ANSI:
        rows = max(1, self._app.output.get_size().rows - KEPT_ROWS)
        return ANSI("\n".join(self._as_ansi([self._owner.live(rows)]).splitlines()[-rows:]))

    def _keys(self) -> KeyBindings:
        keys, typed, owner = KeyBindings(), self._input, self._owner

        @keys.add("enter")
        def enter(_: object) -> None:
            if typed.complete_state and typed.complete_state.current_completion:
                typed.complete_state = None
            elif typed.document.text_before_cursor.endswith("\\"):
                typed.delete_before_cursor()
                typed.insert_text("\n")
            elif (text := typed.text).strip():
                typed.reset(append_to_history=True)
                owner.entered(text)

        @keys.add("c-c")
        def interrupt(_: object) -> None:
            if typed.text:
                typed.reset()
            else:
                owner.interrupted()

        keys.add("escape", "enter")(lambda _: typed.insert_text("\n"))
        keys.add("c-d", filter=Condition(lambda: not typed.text))(lambda _: owner.leave())
        return keys
