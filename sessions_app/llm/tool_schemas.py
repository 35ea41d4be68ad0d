"""Rewrites a tool's JSON Schema so that providers accept it. One schema that they refuse fails every request.

What cannot be said in a form that they take is left out. The tool still checks its own arguments.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from sessions_app.common.strings import Json, to_json

LARGEST_NUMBER = 2**53 - 1  # that a double holds exactly
_DEEPEST = 32
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = {*_COMBINATORS, "$ref", "enum", "const", "not", "if", "then", "else", "items"}
_ONE_SCHEMA = {"items", "additionalProperties", "additionalItems", "contains", "propertyNames"}
_ONE_SCHEMA |= {"not", "if", "then", "else", "unevaluatedItems", "unevaluatedProperties"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_LISTED_SCHEMAS = {*_COMBINATORS, "prefixItems"}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_BOUNDS, (int, float)),
    **dict.fromkeys(_COUNTS, (int,)),
    **dict.fromkeys(("title", "description", "format", "pattern", "$ref"), (str,)),
    **dict.fromkeys(("required", "enum", "examples", *_LISTED_SCHEMAS), (list,)),
    **dict.fromkeys(_NAMED_SCHEMAS, (dict,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (bool,)),
    **dict.fromkeys(("$schema", "$id"), ()),  # they name another draft, or change what references mean
}


def acceptable_schema(schema: Json) -> Json:
    """The schema as a plain object at the top, with `items` for every array and no huge number."""
    root = _cleaned(schema, 0)
    found: dict[str, dict[str, Json]] = {}  # each property's different descriptions, by their JSON
    required: list[str] = []
    for branch, always_applies in _branches(root, root, True, set(), 0):
        for name, described in branch.get("properties", {}).items():
            if branch is root or name not in root.get("properties", {}):
                found.setdefault(name, {})[to_json(described)] = described
        required += branch.get("required", ()) if always_applies else ()
    top = {key: value for key, value in root.items() if key not in _REFUSED_AT_THE_TOP}
    top["type"] = "object"
    top["properties"] = {name: _any_of(list(ways.values())) for name, ways in found.items()}
    if required:
        top["required"] = list(dict.fromkeys(required))
    _drop_broken_references(top, top)
    return top


def _any_of(schemas: list[Json]) -> Json:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _cleaned(schema: Any, depth: int) -> Json:
    """A copy with only well-formed keywords."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    cleaned: Json = {}
    for key, value in schema.items():
        if type(value) not in _VALUE_TYPES.get(key, (type(value),)):
            continue
        if key == "items" and isinstance(value, list):  # a tuple, as older drafts wrote it
            value = {"anyOf": value}
        if key in _ONE_SCHEMA:
            is_flag = isinstance(value, bool) and key != "items"
            cleaned[key] = value if is_flag else _cleaned(value, depth + 1)
        elif key in _NAMED_SCHEMAS:
            cleaned[key] = {name: _cleaned(inner, depth + 1) for name, inner in value.items()}
        elif key in _LISTED_SCHEMAS:
            cleaned |= {key: [_cleaned(inner, depth + 1) for inner in value]} if value else {}
        elif key == "required":
            cleaned[key] = list(dict.fromkeys(name for name in value if isinstance(name, str)))
        elif key == "type":
            known = [name for name in _TYPES if name in (value if isinstance(value, list) else [value])]
            cleaned |= {key: known[0] if len(known) == 1 else known} if known else {}
        elif _is_sendable(value, depth):
            cleaned[key] = value
    if "array" in cleaned.get("type", ()):
        cleaned.setdefault("items", {})
    return cleaned


def _is_sendable(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return depth <= _DEEPEST and all(_is_sendable(item, depth + 1) for item in inner)
    return not isinstance(value, int | float) or abs(value) <= LARGEST_NUMBER


def _branches(
    schema: Json, root: Json, always_applies: bool, followed: set[str], depth: int
) -> Iterator[tuple[Json, bool]]:
    """The schema, and each one that it refers to or combines, with whether every call must satisfy it."""
    if depth > _DEEPEST:
        return
    yield schema, always_applies
    if (reference := schema.get("$ref")) and reference not in followed:
        followed.add(reference)
        target = _cleaned(_target(reference, root), 0)
        yield from _branches(target, root, always_applies, followed, depth + 1)
    for key in _COMBINATORS:
        for branch in schema.get(key, ()):
            yield from _branches(branch, root, always_applies and key == "allOf", followed, depth + 1)


def _target(reference: str, root: Json) -> Json | None:
    """What a reference within the schema points at."""
    start, *steps = unquote(reference).split("/")
    found: Any = root if start == "#" else None
    try:
        for step in steps:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, TypeError, ValueError):
        return None
    return found if isinstance(found, dict) else None


def _drop_broken_references(value: Any, root: Json) -> None:
    if isinstance(value, dict):
        if isinstance(value.get("$ref"), str) and _target(value["$ref"], root) is None:
            del value["$ref"]
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        _drop_broken_references(inner, root)
