"""Front matter gives storable values or a FrontMatterError, the same with any line ends."""

import yaml  # noqa: F401  (the parser imports it late, when it would not be instrumented)

from sessions_app.common.strings import to_json
from sessions_app.workspace.conventions.frontmatter import FrontMatterError, parse

KEYS = {"name", "description", "tools", "disallowedtools", "permission", "model"}
SEEDS = [
    b"---\nname: a\ndescription: Use it: now\n<example>\nuser: hi\n</example>\ntools: Read, Grep\n---\nBody",
    b'---\ndescription: >\n  Folded\ntools: [a, "b\\u00e9"]\npermission:\n  bash:\n    *: ask\n---',
    b"\xef\xbb\xbf---\n# comment\n'model': &a !!str b\ndisallowed-tools:\n  - {a: *a}\n...\n",
]


def outcome(text):
    try:
        return to_json(parse(text, KEYS))
    except FrontMatterError as error:
        return str(error)


def check(data):
    text = data.decode(errors="replace").replace("\r", "")
    assert outcome(text) == outcome(text.replace("\n", "\r\n"))
