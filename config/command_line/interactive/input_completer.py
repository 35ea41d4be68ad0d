"""Completes a command's name after `/`, and a workspace file's after `@`."""

import contextlib
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from config.command_line.frontend.runtime import Runtime
from sessions_app.actions.path_completion import complete_path
from sessions_app.common.errors import Rejected
from sessions_app.models import Session


class InputCompleter(Completer):
    def __init__(
        self, runtime: Runtime, summaries: Mapping[str, str], session: Callable[[], Session]
    ) -> None:
        self._runtime, self._summaries, self._session = runtime, summaries, session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        for name, summary in self._summaries.items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name} ", -len(typed), display_meta=summary)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        if mention := re.search(r"(?<!\S)@(\S*)\Z", document.current_line_before_cursor):
            with contextlib.suppress(Rejected):  # such as a runner that is away
                for path in await self._runtime.call_slow(complete_path, self._session(), mention[1]):
                    yield Completion(f"@{path} ", -len(mention[0]), display=path)
