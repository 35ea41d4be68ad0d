"""Front matter as people write it, which is often not valid YAML.

The header is cut at its top-level keys and each value is read alone, so loose prose in one
spoils no other, and a key that nobody asked for is never parsed.
"""

import re
import textwrap
from collections.abc import Collection
from typing import Any

MAX_HEADER_CHARS = 64_000
MAX_VALUE_CHARS = 16_000  # of any but a description
MAX_YAML_EVENTS = 2000
MAX_BRACKETS = 500
MAX_DEPTH = 8

_OPENING = re.compile(r"\s*-{3,}[ \t]*\n")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""["']?([A-Za-z][\w-]*(?: [A-Za-z]+)?)["']?[ \t]*:(.*)""")
_STAR_KEY = re.compile(r"^( +)(\*[^\s:]*):", re.MULTILINE)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.MULTILINE)
# These begin the lines of the sample dialogues that descriptions often hold.
_PROSE_LABELS = {"user", "assistant", "context", "example", "examples", "commentary"}


class FrontMatterError(ValueError):
    """Its message says why the file cannot be used."""


def parse(text: str, keys: Collection[str]) -> tuple[dict[str, Any], str]:
    """Return the values of those `keys` that are set, and the body.

    Keys are spelled in lower case without separators. Every scalar is a string.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    opening = _OPENING.match(text)
    if not opening:
        raise FrontMatterError("it does not begin with front matter between two lines of ---")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise FrontMatterError("its front matter has no closing line of ---")
    header = text[opening.end() : closing.start()]
    if len(header) > MAX_HEADER_CHARS:
        raise FrontMatterError(f"its front matter is longer than {MAX_HEADER_CHARS:,} characters")

    fields: dict[str, Any] = {}
    for key, lines in _entries(textwrap.dedent(header.replace("\xa0", " ").expandtabs(2)), keys):
        value = _value(key, "\n".join(lines)) if key in keys else None
        if value is not None and fields.setdefault(key, value) != value:
            raise FrontMatterError(f"`{key}` is set twice")
    return fields, text[closing.end() :].strip()


def one_line(text: str, limit: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _entries(header: str, keys: Collection[str]) -> list[tuple[str, list[str]]]:
    entries: list[tuple[str, list[str]]] = []
    lines = header.split("\n")
    last_example_end = max((i for i, line in enumerate(lines) if "</example>" in line), default=-1)
    in_example = lower_case_keys = False
    for number, line in enumerate(lines):
        match = _KEY.match(line.lstrip())
        key = re.sub(r"[-_ ]", "", match[1]).lower() if match else ""
        # Plain text cannot hold a nested key, so there the indent is a slip, and must not hide a restriction.
        if line.startswith(" ") and entries and not (key in keys and entries[-1][1][0].strip()[:1].isalnum()):
            match = None
        if match and entries and entries[-1][0] == "description":
            reads_as_prose = key in _PROSE_LABELS or (lower_case_keys and line[0].isupper())
            if in_example or (key not in keys and (reads_as_prose or match[2][:1].strip())):
                match = None
        if match:
            entries.append((key, [match[2]]))
            lower_case_keys, in_example = match[1][0].islower(), False
        elif entries:
            entries[-1][1].append(line)
        elif _COMMENT.sub("", line).strip():
            raise FrontMatterError(f"its front matter begins with {one_line(line, 40)!r}, not `key: value`")
        if "example>" in line:
            in_example = number < last_example_end and line.rfind("<example>") > line.rfind("</example>")
    return entries


def _value(key: str, source: str) -> Any:
    bare = _COMMENT.sub("", source).strip()
    if bare in ("", "~", "null", "Null", "NULL"):
        return None
    if key == "description":
        # In prose, # and a colon are only text.
        prose = re.sub(r"(?m)^#.*|\A *[|>][+-]? *$", "", source).strip()
        value = _yaml(key, source) if bare[0] in "\"'|>" else None
        return value if isinstance(value, str) else prose
    if len(source) > MAX_VALUE_CHARS:
        raise FrontMatterError(f"`{key}` is longer than {MAX_VALUE_CHARS:,} characters")
    if bare.count("[") + bare.count("{") > MAX_BRACKETS:  # the YAML scanner is slow on these
        raise FrontMatterError(f"`{key}` has too many nested lists and maps")
    if bare[0].isalnum() and ":" not in bare:
        return bare
    value = _yaml(key, _STAR_KEY.sub(r'\1"\2":', source))
    return bare if value is None else value


def _yaml(key: str, source: str) -> Any:
    """Read a value as YAML, within bounds. None if it is not YAML."""
    import yaml  # Most headers are plain text, and never need it.

    document, depth = f"value: {source}", 0
    try:
        for count, event in enumerate(yaml.parse(document, yaml.CBaseLoader)):
            if count > MAX_YAML_EVENTS:
                raise FrontMatterError(f"`{key}` holds more than {MAX_YAML_EVENTS:,} values")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise FrontMatterError(f"`{key}` is nested more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.AliasEvent):
                raise FrontMatterError(f"`{key}` uses a YAML alias; write the value out, or quote it")
        loaded = yaml.load(document, yaml.CBaseLoader)
    except FrontMatterError:
        raise
    except (yaml.YAMLError, ValueError, OverflowError):  # The last two: an escape past Unicode's range.
        return None
    return loaded["value"] if len(loaded) == 1 else None
