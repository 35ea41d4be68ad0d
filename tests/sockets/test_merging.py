"""A process that is behind sends neighbouring deltas as one, and still in their place."""

import json

from sessions_app.sockets.subscriptions import Subscriber, Subscription
from sessions_app.sockets.waiting_deltas import waiting_deltas
from sessions_app.store.frames import Frame
from sessions_app.store.layer import session_group
from sessions_app.store.listener import listener


async def test_waiting_deltas_are_merged_where_they_join_and_go_before_the_saved_reply():
    socket, sent, group = Subscriber(), [], session_group(1)

    async def send(message):
        sent.append(json.loads(message["text"]))

    socket.base_send, socket.joined, socket.subscriptions = send, {group}, {1: Subscription(0)}
    socket.scope = {"extensions": {"send_at_once": lambda text: False}}
    listener()._groups[group] = {socket.hear}
    pieces = [("thinking", 0, "hm"), ("content", 0, "a😀"), ("content", 2, "b"), ("content", 0, "again")]
    for kind, offset, text in pieces:
        delta = {"type": "delta", "session": 1, "after": 0, "kind": f"{kind}_delta"}
        waiting_deltas.hear("deltas", {"deltas": [delta | {"offset": offset, "text": text}]}, len(text))
    saved = Frame(1, 1, "message_saved", '{"data": {"text": "saved"}}', True)
    listener().deliver(group, {"type": "stored", "frames": [saved]}, 10)
    await socket._owed.finished()
    del listener()._groups[group]

    assert [frame["data"]["text"] for frame in sent] == ["hm", "a😀b", "again", "saved"]
    assert socket._owed.bytes == 0
