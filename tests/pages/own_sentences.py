"""The sentences in the source, in the form in which `own_messages.json` lists them."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
REFUSALS = {"Rejected", "Forbidden", "NotFound", "Conflict", "TooLarge", "TooMany", "Unanswered", "fail"}
NOT_ON_THE_PAGES = {"admin", "sockets", "management", "migrations"}


def _trees():
    paths = [*ROOT.glob("*_app/**/*.py"), *ROOT.glob("config/web/**/*.py")]
    return [
        ast.parse(path.read_text())
        for path in paths
        if not NOT_ON_THE_PAGES & {*path.relative_to(ROOT).parts}
    ]


def _sentence(node):
    """A string, with `{}` for each value of an f-string. Empty for any other expression."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_sentence(part) or "{}" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def sentences():
    """All the strings, and those of them that are given as a refusal or as the cause of a failed run."""
    nodes = [node for tree in _trees() for node in ast.walk(tree)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    refused = {
        _sentence(call.args[-1]) for call in calls if ast.unparse(call.func).split(".")[-1] in REFUSALS
    }
    pieces = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    return set(map(_sentence, set(nodes) - pieces)), {sentence for sentence in refused if " " in sentence}
