"""One user's commands cannot take the threads that another's need."""

import asyncio
import os
import threading

from sessions_app.workspace.sandbox.command_threads import threads_of


async def test_a_user_whose_commands_are_stuck_holds_up_nobody_else():
    released, begun, stuck = threading.Event(), [], threads_of(1)

    def set_up():
        begun.append(1)
        released.wait()

    waiting = asyncio.gather(
        *(stuck.set_up(set_up) for _ in range(40)), *(stuck.run(released.wait) for _ in range(40))
    )
    try:
        await asyncio.sleep(0)
        assert await asyncio.wait_for(threads_of(2).set_up(lambda: "ready"), 30) == "ready"
        assert threads_of(1) is stuck and len(begun) <= os.cpu_count()
    finally:
        released.set()
        await waiting
    assert len(begun) == 40
