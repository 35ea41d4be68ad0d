"""A tool's arguments: the schema that a model is shown, and the reading of what it then writes."""

from inspect import cleandoc
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import from_json

from sessions_app.common.errors import ToolError
from sessions_app.common.json_input import describe
from sessions_app.common.strings import Json
from sessions_app.llm.call_arguments import parse_arguments
from sessions_app.llm.types import ToolSpec

MAX_DEPTH = 32
PATH = "Relative to the workspace."


class Arguments(BaseModel):
    """The base of every tool's arguments. The model reads a subclass's docstring and descriptions."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, extra="forbid")

    describes_fields: ClassVar[bool] = (
        True  # False where another tool says the same, to keep the prompt small
    )

    @model_validator(mode="before")
    @classmethod
    def null_means_default(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return given


A = TypeVar("A", bound=BaseModel)


def spec_of(name: str, shape: type[BaseModel]) -> ToolSpec:
    """Describe a tool as a model is shown it."""
    schema = shape.model_json_schema()
    description = cleandoc(shape.__doc__ or "")
    parameters = _simplified(schema | {"description": None}, schema.get("$defs", {}))
    if issubclass(shape, Arguments) and not shape.describes_fields:
        for rules in parameters["properties"].values():
            rules.pop("description", None)
    return ToolSpec(name=name, description=description, parameters=parameters)


def _simplified(rules: Json, definitions: Json) -> Json:
    """Keep the keywords that every provider takes, which leaves out unions, references, titles and bounds."""
    rules = rules.get("anyOf", [{}])[0] | rules
    if "$ref" in rules:
        rules = definitions[rules["$ref"].rpartition("/")[2]] | rules
    if "const" in rules:
        rules["enum"] = [rules["const"]]
    kept = {key: rules[key] for key in ("type", "enum", "description") if rules.get(key)}
    if "items" in rules:
        kept["items"] = _simplified(rules["items"], definitions)
    if "properties" in rules:
        kept["properties"] = {
            name: _simplified(own, definitions) for name, own in rules["properties"].items()
        }
        kept["required"] = rules.get("required", [])
    return kept


def parse(text: str) -> Json:
    """Read the arguments that a model wrote, as an object that can be stored and sent on."""
    try:
        arguments = from_json(text, allow_inf_nan=False)
    except ValueError:
        arguments = _parse_loosely(text)
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object. Call it again with named arguments.")
    _require_storable(arguments, 1)
    return arguments


def _parse_loosely(text: str) -> Any:
    try:
        return parse_arguments(text)
    except ValueError as error:
        raise ToolError(
            f"The arguments are not valid JSON ({error}). If they were cut off, send less at a time."
        ) from None


def _require_storable(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise ToolError(f"The arguments are nested more than {MAX_DEPTH} deep. Send simpler ones.")
        for item in value.values() if isinstance(value, dict) else value:
            _require_storable(item, depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ToolError("The arguments hold a number too large for 64 bits. Send it as a string.")


def validate(tool: str, shape: type[A], given: object, *, underway: bool = False) -> A:
    """Check arguments against a tool's own.

    A call that is `underway` was accepted before, perhaps by an earlier release, so its unknown ones pass.
    """
    try:
        return shape.model_validate(given, extra="ignore" if underway else None)
    except ValidationError as error:
        faults = error.errors()
        unknown = any(fault["type"] == "extra_forbidden" for fault in faults)
        known = f" Its arguments are: {', '.join(shape.model_fields) or 'none'}." if unknown else ""
        raise ToolError(
            f"Bad arguments for {tool}. {describe(faults)}.{known} Correct them and call it again."
        ) from None
