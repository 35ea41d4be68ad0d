"""Whatever a runner sends is refused as Malformed, or can be stored."""

import json
from contextlib import suppress

from sessions_app.common.strings import storable_json, to_json
from sessions_app.runner.protocol import LAST, Id, Inbox, Malformed, Take, checked
from sessions_app.sockets.runner import _validated_answer
from sessions_app.workspace.operations.table import operations

CHANGE = {"path": "a", "kind": "added", "diff": "+a", "additions": 1, "deletions": 0}
RESULTS = [None, "text", [CHANGE], {"output": "a", "failed": False, "changes": [CHANGE], "seen": {"a": "b"}}]
MESSAGES = [
    {"type": "take", "offer": {"id": 1, "workspace": "/a", "computer": "", "holder": ""}, "folder": "/a"},
    {"type": "answer", "id": 1, "reply": {"error": "No."}},
    *({"type": "answer", "id": 1, "reply": {"result": result}} for result in RESULTS),
]
SEEDS = [
    *(LAST + json.dumps(message).encode() for message in MESSAGES),
    b'+{"id": 1,\n."reply": {"result": ' + b"[" * 300 + b"]" * 300 + b"}}",
]


def check(data):
    inbox = Inbox()
    with suppress(Malformed):
        for message in filter(None, map(inbox.add, data.split(b"\n"))):
            if message.get("type") == "take":
                to_json(storable_json(checked(message, Take)))
            else:
                checked(message.get("id"), Id)
                for operation in operations():
                    to_json(_validated_answer(operation, message.get("reply")))
