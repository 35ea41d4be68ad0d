"""A reply as Markdown in a terminal. Each block is printed once it is complete, and the last is live."""

from markdown_it import MarkdownIt
from rich.console import RenderableType
from rich.markdown import Markdown
from rich.text import Text

from sessions_app.common.terminal_text import inert
from sessions_app.pages.cjk_emphasis import delimiters_beside_cjk

LONGEST_LIVE = 4000  # characters; a longer unfinished block is shown plain, as it is drawn many times
# rich would drop HTML, such as List<T>, and a link's definition may come in a later block than the link.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
_parser.inline.ruler.before("strikethrough", "cjk", delimiters_beside_cjk)


def rendered(text: str) -> Markdown:
    markdown = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    markdown.parsed = _parser.parse(inert(text))
    for block in markdown.parsed:
        for token in block.children or ():
            token.content = inert(token.content)  # an entity may have stood for such a character
    return markdown


class StreamedMarkdown:
    def __init__(self) -> None:
        self._draft = self._printed = ""

    def extend(self, offset: int, text: str) -> list[RenderableType]:
        """Take a delta, and give the blocks that it completes."""
        self._draft = self._draft[:offset] + text
        blocks = self._restart_if_different()
        lines = self._unprinted().split("\n")[:-1] if "\n" in text else []  # the last line may yet change
        tokens = _parser.parse("\n".join(lines).replace("\r", " "))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) > 1:
            complete = "".join(f"{line}\n" for line in lines[: starts[-1]])
            self._printed += complete
            blocks += [rendered(complete), Text()]
        return blocks

    def finish(self, content: str) -> list[RenderableType]:
        """Give the rest of the saved reply, and be ready for the next."""
        self._draft = content
        blocks, rest = self._restart_if_different(), self._unprinted()
        self._draft = self._printed = ""
        return [*blocks, rendered(rest), Text()] if rest.strip() else blocks

    def live(self) -> RenderableType | None:
        if len(rest := self._unprinted()) > LONGEST_LIVE:
            return Text(inert(rest[-LONGEST_LIVE:]))
        return rendered(rest) if rest.strip() else None

    def _unprinted(self) -> str:
        return self._draft[len(self._printed) :]

    def _restart_if_different(self) -> list[RenderableType]:
        if self._draft.startswith(self._printed) or self._printed.startswith(self._draft):
            return []
        self._printed = ""
        return [Text("The reply starts again.", "dim")]
