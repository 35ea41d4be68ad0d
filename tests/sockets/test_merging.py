"""A socket that is behind sends neighbouring deltas as one."""

import json

from sessions_app.sockets.subscriptions import Subscriber, Subscription


async def test_waiting_deltas_are_merged_only_where_they_join():
    socket, sent = Subscriber(), []

    async def send(message):
        frame = json.loads(message["text"])
        sent.append((frame["type"], frame["data"]["offset"], frame["data"]["text"]))

    socket.base_send, socket.joined, socket.subscriptions = send, {"group"}, {1: Subscription(0)}
    pieces = [("thinking", 0, "hm"), ("content", 0, "a😀"), ("content", 2, "b"), ("content", 0, "again")]
    for kind, offset, text in pieces:
        delta = {"type": "delta", "session": 1, "after": 0, "kind": f"{kind}_delta"}
        socket._hear("group", delta | {"offset": offset, "text": text}, len(text))
    await socket._owed.finished()

    assert sent == [("thinking_delta", 0, "hm"), ("content_delta", 0, "a😀b"), ("content_delta", 0, "again")]
    assert socket._owed.bytes == 0
