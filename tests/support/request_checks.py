"""Checks a model request against the official SDK's own types, and against providers' known limits."""

import collections.abc
import importlib
import re
import types
import typing
from functools import cache

import orjson
import typing_extensions

SDK_TYPES = {
    "chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
    "responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "messages": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
}
# What other servers add to Chat Completions. Each is sent only to a server or model that uses it.
CHAT_DIALECT_FIELDS = {
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
    "cache_control",
}
MOST_TOOLS, MOST_PICTURES, MOST_MARKERS, LARGEST_REQUEST = 128, 100, 4, 32_000_000
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)
_passed = set()  # hashes of the messages and tools that have passed, as each request repeats most of them


def request_faults(format, body):
    """Why the provider would refuse this request. It is empty if it would not."""
    history = "input" if format == "responses" else "messages"
    fresh = {name: _not_yet_passed(format, body[name]) for name in (history, "tools") if name in body}
    checked = body | {name: list(items.values()) for name, items in fresh.items()}
    allowed = CHAT_DIALECT_FIELDS if format == "chat" else set()
    faults = [fault] if (fault := _type_fault(checked, sdk_type(format), "body", allowed)) else []
    faults = faults or [fault for tool in checked.get("tools", ()) for fault in _tool_faults(tool)]
    if len(body.get("tools", ())) > MOST_TOOLS:
        faults.append(f"it has more than {MOST_TOOLS} tools")
    if format == "responses" and body.get("store") is not False:
        faults.append("store is not false")
    encoded = orjson.dumps(body)
    if encoded.count(b'"cache_control":{') > MOST_MARKERS:
        faults.append(f"it has more than {MOST_MARKERS} cache markers")
    pictures = sum(encoded.count(b'"type":"%b"' % kind) for kind in (b"image", b"image_url", b"input_image"))
    if pictures > MOST_PICTURES or (pictures and len(encoded) > LARGEST_REQUEST):
        faults.append("it has too many pictures")
    if not faults:
        _passed.update(key for items in fresh.values() for key in items)
    return faults


def schema_faults(schema):
    if schema.get("type") != "object" or set(schema) & {"anyOf", "oneOf", "allOf", "enum", "not", "$ref"}:
        yield "it is not a plain object at the top"
    for value in _values_in(schema):
        if isinstance(value, int | float) and abs(value) >= 2**53:
            yield f"{value} is too large"
        elif isinstance(value, dict) and "items" not in value:
            kind = value.get("type")
            if kind == "array" or (isinstance(kind, list) and "array" in kind):
                yield "an array has no items"


def _not_yet_passed(format, items):
    keyed = ((hash((format, orjson.dumps(item))), item) for item in items)
    return {key: item for key, item in keyed if key not in _passed}


def _tool_faults(tool):
    tool = tool.get("function", tool)
    if not NAME.fullmatch(tool["name"]):
        yield f"{tool['name']!r} is no name for a tool"
    schema = tool.get("parameters") or tool["input_schema"]
    if not all(NAME.fullmatch(name.replace(".", "_")) for name in schema.get("properties", ())):
        yield f"{tool['name']} has an argument whose name Anthropic refuses"
    for fault in schema_faults(schema):
        yield f"the schema of {tool['name']}: {fault}"


def _values_in(value):
    yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _values_in(inner)


@cache
def sdk_type(format):
    module, name = SDK_TYPES[format]
    return getattr(importlib.import_module(module), name)


@cache
def _fields(typed_dict):
    """Its fields' types, and the names of the required ones."""
    hints = typing_extensions.get_type_hints(typed_dict, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required}
    return hints, required


def _type_fault(value, hint, path, allowed):
    """How the value differs from the type, if it does. Unlike pydantic, it refuses unknown fields."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in _WRAPPERS:
        return _type_fault(value, arguments[0], path, allowed)
    if origin in (typing.Union, types.UnionType):
        faults = []
        for option in arguments:
            if not (fault := _type_fault(value, option, path, allowed)):
                return None
            faults.append(fault)
        # The option that was meant is not one that failed on its tag.
        return max(
            faults, key=lambda fault: (not re.match(r"\S*\.(type|role) ", fault), len(fault.split()[0]))
        )
    if typing_extensions.is_typeddict(hint):
        return _object_fault(value, hint, path, allowed)
    if origin in (typing.Literal, typing_extensions.Literal):
        fits = any(value == option and type(value) is type(option) for option in arguments)
    elif origin in (dict, collections.abc.Mapping):
        fits = isinstance(value, dict)
    elif origin:  # one of several kinds of list
        if isinstance(value, list):
            faults = (_type_fault(item, arguments[0], f"{path}[]", allowed) for item in value)
            return next(filter(None, faults), None)
        fits = False
    else:
        fits = hint is object or type(value) is hint or (hint is float and type(value) is int)
    return None if fits else f"{path} may not be {str(value)[:80]!r}"


def _object_fault(value, typed_dict, path, allowed):
    if not isinstance(value, dict):
        return f"{path} must be an object"
    hints, required = _fields(typed_dict)
    for name in sorted(value, key=lambda name: name not in ("type", "role")):
        if name in hints:
            if fault := _type_fault(value[name], hints[name], f"{path}.{name}", allowed):
                return fault
        elif name not in allowed:
            return f"{path}.{name} is unknown"
    return f"{path} lacks {sorted(missing)}" if (missing := required - set(value)) else None
