import copy

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.llm.tool_schemas import acceptable_schema
from sessions_app.llm.types import Endpoint
from tests.llm.support import SERVERS, asking, called, go_on
from tests.support.request_checks import schema_faults
from tests.support.scripted_model import Call, Reply

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": ["array", "null"], "items": None}, {"type": ["array", "null"], "items": {}}),
        ({"type": "array", "items": [TEXT, NUMBER]}, {"type": "array", "items": {"anyOf": [TEXT, NUMBER]}}),
        ({"anyOf": [{"type": "array"}]}, {"anyOf": [{"type": "array", "items": {}}]}),
        ({"minimum": 1, "maximum": 2**63 - 1, "default": -1e300, "enum": [1, 2**64]}, {"minimum": 1}),
        ({"type": "int", "required": True, "exclusiveMinimum": True, "description": None}, {}),
        ({"$ref": "#/$defs/absent", "title": "A"}, {"title": "A"}),
        ({"$ref": "https://elsewhere.example/a.json"}, {}),
        ({"properties": {"maximum": TEXT, "type": TEXT}, "additionalProperties": False}, None),
        ({"default": {"type": "array"}, "const": None}, None),
    ],
)
def test_a_property_is_changed_only_where_a_provider_would_refuse_it(given, sent):
    made = acceptable_schema({"properties": {"a": given}})
    assert made == {"type": "object", "properties": {"a": given if sent is None else sent}}


def test_choices_at_the_top_become_one_object():
    ways = [
        {"properties": {"kind": {"const": kind}, kind: TEXT}, "required": ["kind", kind]}
        for kind in ("a", "b")
    ]
    made = acceptable_schema({"oneOf": ways, "allOf": [{"properties": {"id": NUMBER}, "required": ["id"]}]})
    kinds = {"anyOf": [{"const": "a"}, {"const": "b"}]}
    properties = {"id": NUMBER, "kind": kinds, "a": TEXT, "b": TEXT}
    assert made == {"type": "object", "properties": properties, "required": ["id"]}


def test_a_reference_at_the_top_is_followed_once():
    node = {"properties": {"next": {"$ref": "#/$defs/node"}}, "allOf": [{"$ref": "#/$defs/node"}]}
    made = acceptable_schema({"$ref": "#/$defs/node", "$defs": {"node": node}})
    assert made == {"type": "object", "properties": node["properties"], "$defs": {"node": node}}


def test_endless_nesting_is_cut():
    schema = {}
    for _ in range(5000):
        schema = {"properties": {"a": schema}}
    assert len(str(acceptable_schema(schema))) < 1000


KEYWORDS = "type items properties anyOf allOf oneOf not required maximum minItems $ref $defs description"
keywords = st.sampled_from(KEYWORDS.split())
leaves = st.sampled_from(
    [None, True, 1, 2**63, 0.5, float("inf"), "array", "object", "#", "#/$defs/type", "#/anyOf/0"]
)
values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keywords, inner))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(keywords, values))
def test_any_json_becomes_a_valid_schema_within_the_providers_limits(schema):
    before = copy.deepcopy(schema)
    made = acceptable_schema(schema)
    jsonschema.Draft202012Validator.check_schema(made)
    assert schema == before and list(schema_faults(made)) == []


@pytest.mark.parametrize("format", SERVERS)
async def test_an_argument_with_an_odd_name_is_renamed_only_for_the_model(llm, format):
    schema = {"properties": {"$filter": TEXT, "top": NUMBER}, "required": ["$filter"]}
    tools = [{"name": "find", "description": "", "parameters": schema}]
    model = SERVERS[format]()

    async def answer(turn):
        [function] = (tool["function"] for tool in turn.body["tools"])
        [name] = (function.get("parameters") or function["input_schema"])["required"]
        return Reply(calls=[Call("find", {name: "a", "top": 1})])

    model.roles[""] = answer
    conversation = asking(Endpoint(format, "model", await model.start(), "key"), tools=tools)
    try:
        reply = await llm.complete(conversation)
        await llm.complete(go_on(conversation, reply))
    finally:
        await model.stop()
    assert called(reply) == [("find", '{"$filter":"a","top":1}')]
    assert "$filter" not in str(model.turns[-1].sent)
