"""Checks answers against a JSON Schema. A schema can be made slow, so run these in a helper process."""

import re
from functools import lru_cache
from itertools import islice

import jsonschema_rs
import orjson

FAULTS_TOLD = 5
_FENCED = re.compile(r"^```[a-zA-Z]*[ \t]*\r?\n(.*?)\n?^```", re.DOTALL | re.MULTILINE)


def schema_fault(schema: str) -> str:
    """Say why this JSON text is no usable schema, or nothing if it is one."""
    try:
        _validator(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(error).partition("\n")[0][:300]
    return ""


def fit(schema: str, answer: str) -> tuple[str, str]:
    """Return the answer's JSON and no fault, or else no JSON and what is wrong with it.

    Models like to put JSON in a code block and words around it, so an answer's only block counts as all.
    """
    blocks = _FENCED.findall(answer)
    try:
        value = orjson.loads(blocks[0] if len(blocks) == 1 else answer.strip())
        text = orjson.dumps(value).decode()
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        return "", f"It is not JSON ({error})."
    faults = [
        f"At /{'/'.join(map(str, fault.instance_path))}: {fault.message[:300]}."
        for fault in islice(_validator(schema).iter_errors(value), FAULTS_TOLD)
    ]
    return ("", " ".join(faults)) if faults else (text, "")


@lru_cache(maxsize=32)
def _validator(schema: str) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(orjson.loads(schema), offline=True)  # a `$ref` must fetch nothing
