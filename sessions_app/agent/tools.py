"""Tools as the model sees them, and the kind that works on Retinue's own state."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from sessions_app.actions.messages import answer_call
from sessions_app.common.errors import ToolError
from sessions_app.common.json_input import describe
from sessions_app.common.strings import Json, storable_json, to_json
from sessions_app.llm.types import ToolCall, ToolSpec
from sessions_app.models import Message, Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.tools.arguments import TOOLS

if TYPE_CHECKING:
    from .run import Run


class Call(NamedTuple):
    id: str
    arguments: Any


class NotYet:
    """The call stays open, and is made again when the session is woken or the call's `deadline` comes."""


Answer = Json | NotYet | ToolError


@dataclass(frozen=True)
class StateTool:
    """Acts in the transaction that saves its result, so it takes effect exactly once."""

    arguments: type[BaseModel]
    # Takes neighbouring calls together, and whatever `prepare` returned.
    act: Callable[[Tx, Session, list[Call], Any], list[Answer]]
    prepare: Callable[["Run", list[Call]], Awaitable[Any]] | None = None
    overlaps: bool = False  # its calls do not wait for each other


def apply(tx: Tx, session: Session, tool: StateTool, calls: list[Call], prepared: Any) -> list[Message]:
    messages = []
    for call, answer in zip(calls, tool.act(tx, session, calls, prepared), strict=True):
        if not isinstance(answer, NotYet):
            failed = isinstance(answer, ToolError)
            messages.append(
                answer_call(tx, session, call.id, str(answer) if failed else to_json(answer), failed)
            )
    return messages


def spec_of(name: str, arguments: type[BaseModel]) -> ToolSpec:
    schema = arguments.model_json_schema()
    properties = {field: _plain(rules) for field, rules in schema["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    description = " ".join(cleandoc(arguments.__doc__ or "").split())
    return ToolSpec(name=name, description=description, parameters=parameters)


def _plain(rules: Json) -> Json:
    """Only what every provider takes: no unions, titles or bounds."""
    rules = rules | rules.get("anyOf", [{}])[0]
    if "const" in rules:
        rules["enum"] = [rules["const"]]
    return {key: rules[key] for key in ("type", "enum", "items", "description") if key in rules}


@cache
def workspace_specs() -> list[ToolSpec]:
    return [spec_of(name, arguments) for name, arguments in TOOLS.items()]


def parse(call: ToolCall) -> Json:
    try:
        arguments = from_json(call["arguments"].strip() or "{}", allow_inf_nan=False)
    except ValueError:
        arguments = _parse_loosely(call["arguments"])
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Call it again with named arguments.")
    return arguments


def _parse_loosely(text: str) -> Any:
    """Models write raw line breaks and halves of emoji inside strings."""
    try:
        return storable_json(json.loads(text, strict=False))
    except (ValueError, RecursionError) as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). If they were cut off, send less at a time."
        ) from None


def validate(call: ToolCall, arguments: type[BaseModel]) -> BaseModel:
    try:
        return arguments.model_validate(parse(call))
    except ValidationError as error:
        faults = describe(error.errors())
        raise ToolError(
            f"Bad arguments for {call['name']}. {faults}. Correct them and call it again."
        ) from None
