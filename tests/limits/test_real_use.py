"""Wide use that the default limits must allow."""

import asyncio
import contextlib

from tests.support.product import eventually
from tests.support.serving import run_in


async def test_one_user_may_have_600_sockets_on_one_session(member):
    session = await member.start(None)
    async with contextlib.AsyncExitStack() as stack:
        sockets = await asyncio.gather(*(stack.enter_async_context(member.socket()) for _ in range(600)))
        await asyncio.gather(*(socket.subscribe(session) for socket in sockets))
        await member.say(session, "hello")
        await eventually(lambda: all("COMPLETED" in socket.phases(session) for socket in sockets))
    assert {len(socket.stored(session)) for socket in sockets} == {4}


async def test_one_socket_may_subscribe_to_2000_sessions_at_once(member, server):
    code = """
        user = User.objects.get(username="bo")
        sessions = Session.objects.bulk_create(Session(user=user) for _ in range(2000))
        print(*(session.pk for session in sessions))
    """
    sessions = [int(word) for word in (await run_in(server, code)).split()]
    async with member.socket() as socket:
        for session in sessions:
            await socket.send("subscribe", session)
        await eventually(lambda: len(socket.frames) == 2001, 30)
    assert [frame["sessionId"] for frame in socket.frames if frame["type"] == "subscribed"] == sessions
