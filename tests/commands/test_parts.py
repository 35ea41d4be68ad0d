"""The queue of commands, live output and set-up advice, each by itself."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from sessions_app.sockets.command_output import SentOutput
from sessions_app.workspace.sandbox.command_queue import EXPECTED, KEPT_FREE, CommandQueue
from sessions_app.workspace.sandbox.headroom import Headroom, measure_headroom
from sessions_app.workspace.sandbox.running_calls import RunningCall
from sessions_app.workspace.sandbox.setup_advice import advice_for
from tests.support.scenarios import put
from tests.workspace.support import seeded

PLENTY = Headroom(1 << 50, 1 << 30)


def admitted(tickets):
    return sum(ticket.admitted.is_set() for ticket in tickets)


async def test_when_memory_is_short_commands_wait_and_users_share_what_there_is():
    room = PLENTY._replace(memory=KEPT_FREE.memory + 6 * EXPECTED.memory)
    queue = CommandQueue(lambda: room)
    many = [queue.join(1) for _ in range(100)]
    few = [queue.join(2) for _ in range(10)]
    assert (admitted(many), admitted(few)) == (6, 1)
    for ticket in many[:4]:
        queue.leave(ticket)
    assert (admitted(many[4:]), admitted(few)) == (3, 3)
    queue.leave(many.pop())
    room = PLENTY
    async with asyncio.timeout(10):
        await asyncio.gather(*(ticket.admitted.wait() for ticket in many + few))


@seeded(100)
@given(st.lists(st.tuples(st.sampled_from(["join", "leave", "background"]), st.integers(0, 20)), max_size=60))
def test_with_no_processes_to_spare_each_user_runs_exactly_one_command(steps):
    async def run():
        queue, tickets = CommandQueue(lambda: PLENTY._replace(processes=0)), []
        for step, number in steps:
            if step == "join":
                tickets.append(queue.join(number % 3))
            elif tickets and (step == "leave" or tickets[number % len(tickets)].admitted.is_set()):
                (queue.leave if step == "leave" else queue.stop_counting)(tickets.pop(number % len(tickets)))
            for user_id in {ticket.user_id for ticket in tickets}:
                own = [ticket for ticket in tickets if ticket.user_id == user_id]
                assert admitted(own) == admitted(own[:1]) == 1

    asyncio.run(run())


def test_headroom_is_the_least_of_the_machines_and_its_control_groups(tmp_path):
    group = "sys/fs/cgroup/system.slice"
    files = {
        "proc/loadavg": "0.1 0.1 0.1 1/200 99",
        "proc/sys/kernel/pid_max": "32768",
        "proc/sys/kernel/threads-max": "90000",
        "proc/self/cgroup": "0::/system.slice/retinue.service\n",
        f"{group}/retinue.service/memory.max": "max",
        f"{group}/retinue.service/pids.max": "100",
        f"{group}/retinue.service/pids.current": "60",
        f"{group}/memory.max": "5000",
        f"{group}/memory.current": "4000",
        f"{group}/memory.stat": "anon 3500\ninactive_file 500\n",
    }
    put(tmp_path, files)
    assert measure_headroom(tmp_path) == Headroom(memory=1500, processes=40)


@seeded(100)
@given(st.lists(st.sampled_from(["a", "你", "😀\n", "\x1b[31m", "x" * 1500]), max_size=20), st.data())
def test_a_subscriber_gets_each_character_once_however_the_output_is_cut(parts, data):
    async def run():
        pieces, rest = [], "".join(parts).encode()
        call = RunningCall("key", pieces.append)
        while rest:
            size = data.draw(st.sampled_from([1, 2, 700, 5000]))
            call.show(rest[:size])
            call.send_output()
            rest = rest[size:]
        call.send_output()
        return pieces

    sent = SentOutput()
    frames = [sent.frame_for({"session": 1, "call": "c", **piece}) for piece in asyncio.run(run())]
    texts = [json.loads(frame)["data"]["text"] for frame in frames if frame]
    assert "".join(texts) == "".join(parts).replace("\x1b[31m", "")


def test_the_advice_fits_what_blocks_the_sandbox(tmp_path):
    put(tmp_path, {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"})
    on_ubuntu = advice_for("/opt/my tools/bwrap", tmp_path)
    assert 'profile retinue-bwrap "/opt/my tools/bwrap"' in on_ubuntu and "--security-opt" not in on_ubuntu
    put(tmp_path, {".dockerenv": "", "proc/sys/user/max_user_namespaces": "0\n"})
    in_docker = advice_for("/usr/bin/bwrap", tmp_path)
    assert "seccomp=unconfined" in in_docker and "user.max_user_namespaces=" in in_docker
    assert "apparmor_parser" not in in_docker
