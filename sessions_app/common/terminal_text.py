"""Text that a terminal shows, and does not obey."""

import re

# Control characters but tab and line ends, lone surrogates, and the marks that reorder text.
_ACTIVE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")
_ACTIVE_OR_LINE_END = re.compile(f"{_ACTIVE.pattern}|[\r\n\u2028\u2029]")


def inert(text: str, *, keep_lines: bool = True) -> str:
    """Escape the characters that a terminal or a log's reader would act on."""
    return (_ACTIVE if keep_lines else _ACTIVE_OR_LINE_END).sub(
        lambda found: found[0].encode("unicode_escape").decode(), text
    )


def one_line(text: str, length: int = 200) -> str:
    line = inert(" ".join(text[: 4 * length].split()))
    return line if len(line) <= length else f"{line[:length]}..."
