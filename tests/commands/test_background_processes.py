"""Background processes and live output through a whole server, on it and behind a runner."""

import asyncio
import signal
from itertools import cycle

from sessions_app.workspace.sandbox.programs import find_program
from tests.commands.support import SERVE, Puppet, Sleeper, fetch
from tests.support.product import COMMAND, eventually
from tests.support.scenarios import commit_all, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, results, script, spawn, use


def until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


async def test_a_server_is_started_called_read_and_stopped(place, model):
    client, options = place
    agent = Puppet(client, model, **options)
    started = await agent.do(shell(SERVE, background=True))
    assert list(started) == ["process_id"]
    [listed] = await agent.processes()
    assert (listed["process_id"], listed["command"]) == (started["process_id"], SERVE)
    script(model, "sibling", shell(fetch("note.txt")))
    await agent.do(call("delegate", agent_type="worker", task="[[sibling]]"))
    assert last(model, "sibling").results("shell") == ["alpha\nbeta\ngamma\n[exit code 0]"]
    read = await agent.do(call("process_output", wait_seconds=20, **started))
    assert read["running"] and read["exit_code"] is None and "GET /note.txt" in read["output"]
    assert (await agent.do(call("process_output", **started)))["output"] == ""
    assert not (await agent.do(call("stop_process", **started)))["running"]
    assert "exit code 7" in await agent.do(shell("curl -s localhost:3000"))
    assert not await agent.processes() and not agent.notices


async def test_an_agent_is_told_once_of_a_process_that_dies(place, model, workspace):
    client, options = place
    agent = Puppet(client, model, **options)
    await agent.do(shell(f"{until('go')}; echo built > out.txt; echo Port in use; exit 3", background=True))
    (workspace / "go").touch()
    await agent.has_no_processes()
    assert (await client.get(agent.session))["phase"] == "COMPLETED"
    assert "out.txt" in [change["path"] for change in await client.items(agent.session, "file-changes")]
    await agent.do()
    await agent.do()
    [notice] = agent.notices
    assert "exited with code 3" in notice and notice.endswith("Port in use")


async def test_a_watchers_changes_are_listed_while_it_runs(place, model):
    client, options = place
    agent = Puppet(client, model, **options)
    await agent.do(shell("echo built > out.txt; sleep 600", background=True))
    [change] = await eventually(lambda: client.items(agent.session, "file-changes"))
    assert change["path"] == "out.txt" and await agent.processes()


async def test_a_cancel_a_deletion_and_the_user_each_end_a_process(place, model):
    client, options = place
    for method, path in [("POST", "/cancel"), ("POST", "/processes/{process_id}/stop"), ("DELETE", "")]:
        agent, sleeper = Puppet(client, model, **options), Sleeper()
        started = await agent.do(shell(sleeper.command, background=True))
        await sleeper.starts()
        assert await client.status(method, f"/sessions/{agent.session}{path.format(**started)}") < 300
        await sleeper.ends()
        if method == "POST":
            await agent.do()
            assert len(agent.notices) == 1 and "was stopped" in agent.notices[0]


async def test_lowering_a_sessions_rights_ends_its_processes(place, model):
    client, options = place
    agent, sleeper = Puppet(client, model, **options), Sleeper()
    await agent.do(shell(sleeper.command, background=True))
    await sleeper.starts()
    await client.call("PATCH", f"/sessions/{agent.session}", {"permission_level": "READ_ONLY"})
    await sleeper.ends()
    await agent.do()
    assert len(agent.notices) == 1 and "rights were lowered" in agent.notices[0]


async def test_another_user_can_neither_list_nor_stop_a_process(api, member, model):
    agent = Puppet(api, model)
    started = await agent.do(shell("sleep 600", background=True))
    assert await member.status("GET", f"/sessions/{agent.session}/processes") == 404
    assert (
        await member.status("POST", f"/sessions/{agent.session}/processes/{started['process_id']}/stop")
        == 404
    )
    assert "no process" in (await Puppet(api, model).do(call("stop_process", **started)))["error"]
    assert (await agent.do(call("process_output", **started)))["running"]


async def test_five_isolated_children_serve_on_one_port_and_their_processes_end_with_them(
    api, model, workspace
):
    commit_all(workspace)
    sleeper, serving, all_serve = Sleeper(), set(), asyncio.Event()

    @model.role
    async def child(turn):
        if turn.step == 0:
            serve = f"echo {turn.arg} > /tmp/me; cd /tmp; {SERVE} & {sleeper.command}"
            return use(shell(serve, background=True), shell(fetch("me")))
        serving.add(turn.arg)
        if len(serving) == 5:
            all_serve.set()
        await all_serve.wait()
        return use(shell(fetch("me"))) if turn.step == 1 else Reply("Served.")

    agent = Puppet(api, model)
    await agent.do(*(spawn(f"child:{number}", isolation="worktree") for number in range(5)))
    for number in range(5):
        assert last(model, "child", number).results("shell")[-1] == f"{number}\n[exit code 0]"
    await sleeper.ends()
    assert not await agent.processes()


async def test_output_is_live_and_a_message_does_not_wait_for_a_long_command(place, model, workspace):
    client, options = place
    agent = Puppet(client, model, **options)
    command = f"echo first; touch began; {until('go')}; echo second; {until('end')}; echo third"
    await agent.begin(shell(command), shell("touch too-early"))
    await eventually((workspace / "began").exists)
    async with client.socket() as socket:
        await socket.subscribe(agent.session)

        def shown():
            return "".join(frame["text"] for frame in socket.of("command_output", agent.session))

        await eventually(lambda: shown() == "first\n")
        (workspace / "go").touch()
        await eventually(lambda: shown() == "first\nsecond\n")
        await client.say(agent.session, "Are you there?")
        await client.answer(agent.session)
        moved, skipped = agent.results
        assert "Are you there?" in agent.turn.text and moved["output"] == "first\nsecond\n"
        assert "not run" in skipped["error"] and not (workspace / "too-early").exists()
        call_ids = {message.get("tool_call_id") for message in agent.turn.messages}
        assert socket.of("command_output")[0]["toolCallId"] in call_ids
        (workspace / "end").touch()
        await eventually(lambda: shown() == "first\nsecond\nthird\n")
    await agent.has_no_processes()
    read = await agent.do(call("process_output", process_id=moved["process_id"]))
    assert read == {"running": False, "exit_code": 0, "output": "third\n"}


async def test_a_parent_sees_its_childs_running_command(place, model):
    client, options = place
    script(model, "builder", shell("echo compiling; sleep 600"))

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("builder"))
        task = {"task_id": results(turn, "spawn_subagent")[0]["task_id"]}
        if "compiling\\n" not in "".join(turn.results("check_subagent")):
            await asyncio.sleep(0.3)
            return use(call("check_subagent", **task))
        return Reply("Seen.") if turn.results("cancel_subagent") else use(call("cancel_subagent", **task))

    await client.ask("[[lead]]", **options)
    assert "sleep 600" in last(model, "lead").results("check_subagent")[-1]


async def test_a_process_dies_with_its_runner_and_its_agent_is_told_once(member, model, connect):
    for stop_signal, cause in [(signal.SIGKILL, "was lost"), (signal.SIGTERM, "runner")]:
        runner = await connect().connected()
        agent, sleeper = Puppet(member, model, execution_mode="LOCAL"), Sleeper()
        started = await agent.do(shell(sleeper.command, background=True))
        await sleeper.starts()
        runner.process.send_signal(stop_signal)
        await sleeper.ends()
        second = await connect().connected()
        await agent.has_no_processes()
        assert not (await agent.do(call("process_output", **started)))["running"]
        assert len(agent.notices) == 1 and cause in agent.notices[0]
        await second.crash()


async def test_processes_never_outlive_the_server_or_an_idle_session(alone, model):
    await alone.server.start()
    agents = [Puppet(alone, model, permission_level=level) for level in ("READ_WRITE", "FULL")]
    sleeper = Sleeper()
    for agent in agents:
        await agent.do(shell(sleeper.command, background=True))
    await sleeper.starts()
    alone.server.serve.kill()
    await sleeper.ends()
    await alone.server.crash()
    alone.server.env["RETINUE_PROCESS_IDLE_SECONDS"] = "1"
    await alone.server.start()
    for agent in agents:
        await agent.has_no_processes()
        await agent.do()
        await agent.do(shell(sleeper.command, background=True))
        assert len(agent.notices) == 1 and "restarted" in agent.notices[0]
    await sleeper.ends()
    await agents[0].do()
    assert "idle" in agents[0].notices[1]


async def test_localhost_is_shared_by_several_workers_and_machines(alone, model):
    server = alone.server
    server.env |= {"RETINUE_SANDBOX_VARIABLES": "WORKER", "WORKER": "first"}
    await server.start()
    agent = Puppet(alone, model)
    await agent.do(shell(SERVE, background=True))
    server.launch("worker", env=server.env | {"WORKER": "second"})
    # With process ids of its own, a worker counts as being on another machine.
    unshare = find_program("unshare", package="util-linux")
    apart = [unshare, "--map-current-user", "--pid", "--mount-proc", "--kill-child"]
    far = await asyncio.create_subprocess_exec(*apart, *COMMAND, "worker", env=server.env | {"WORKER": "far"})
    try:
        ran_in, served_in, counts = set(), set(), cycle([1, 2, 3, 1])
        async with asyncio.timeout(90):
            while len(ran_in) < 3 or len(served_in) < 2:
                ran_in.add((await Puppet(alone, model).do(shell("echo $WORKER"))).split()[0])
                # Workers take jobs in turn, so a fixed count could give each the same job every time.
                for _ in range(next(counts)):
                    worker, first_line, *_ = (
                        await agent.do(shell(f"echo $WORKER; {fetch('note.txt')}", timeout_seconds=10))
                    ).split()
                    assert first_line == "alpha"
                    served_in.add(worker)
        assert served_in == {"first", "second"}
    finally:
        far.kill()
        await far.wait()
