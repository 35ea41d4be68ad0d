"""Lets Markdown's emphasis begin and end beside Chinese, Japanese and Korean text.

CommonMark ends emphasis after punctuation only where a space or more punctuation follows. These scripts use
no spaces, so bold text that ends in a colon or a full stop would keep its asterisks.
"""

from unicodedata import east_asian_width

from markdown_it.rules_inline import StateInline, emphasis, strikethrough

RULES = {"*": emphasis.tokenize, "~": strikethrough.tokenize}
EAST_ASIAN_WIDTHS = ("W", "F", "H")


def delimiters_beside_cjk(state: StateInline, silent: bool) -> bool:
    """Read a run of `*` or `~` as usual. Beside such text, only a space keeps it from opening or closing."""
    start, known = state.pos, len(state.delimiters)
    rule = RULES.get(state.src[start])
    if not rule or not rule(state, silent):
        return False
    before = state.src[start - 1] if start else " "
    after = state.src[state.pos] if state.pos < state.posMax else " "
    if any(east_asian_width(character) in EAST_ASIAN_WIDTHS for character in (before, after)):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True
