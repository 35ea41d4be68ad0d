"""`retinue run`, piped and in a terminal."""

import asyncio
import json
import signal

from tests.support.commands import exit_code, refusal
from tests.support.product import alive, eventually, tree
from tests.support.scripted_model import Reply, ScriptedModel
from tests.support.scripts import call, held, is_error, last, lead, script, spawn, use
from tests.support.terminal import Terminal

HOSTILE = "\x1b]0;owned\x07\x9b2J[bold red]x[/]"


def run(prompt, workspace, *options):
    return "run", prompt, "--workspace", str(workspace), *options


async def test_json_has_the_answer_the_subagents_and_the_changes(alone, model, workspace):
    script(model, "writer", call("write_file", path="out.txt", content="hello\n"))
    lead(model, spawn("writer", title="Write it"))
    done = await alone.server.command(*run("[[lead]]", workspace, "--json", "--model", "openai:other"))
    session = json.loads(done.stdout)
    assert (done.returncode, session["phase"], session["answer"]) == (0, "COMPLETED", "seen 1")
    assert [(row["title"], row["status"]) for row in session["subagents"]] == [("Write it", "COMPLETED")]
    assert [(row["path"], row["type"]) for row in session["file_changes"]] == [("out.txt", "CREATED")]
    assert {turn.body["model"] for turn in model.turns} == {"other"}
    assert "[#1 Write it] completed, 1 tool call" in done.stderr
    assert "\x1b" not in done.stderr


async def test_a_failure_exits_with_1_and_names_its_cause(fresh, model, workspace):
    @model.role
    async def refused(turn):
        return Reply("No credit left", status=402)

    done = await fresh.command(*run("[[refused]]", workspace))
    assert (done.returncode, done.stdout) == (1, "")
    assert "No credit left" in done.stderr
    assert "is not a folder" in await refusal(fresh, *run("Hello", workspace / "missing"))
    assert "The prompt is empty" in await refusal(fresh, *run(" ", workspace))
    assert "cannot be a workspace" in await refusal(fresh, *run("Hello", fresh.home))
    del fresh.env["RETINUE_MODEL"]
    assert "No model is set up" in await refusal(fresh, *run("Hello", workspace))


async def test_two_runs_and_a_serve_started_meanwhile_each_keep_to_their_own_model(alone, model, workspace):
    server, others = alone.server, [ScriptedModel(), ScriptedModel()]
    script(model, "quick")
    runs, gates = [], []
    try:
        for other in others:
            await other.start()
            gates.append(held(other))
            lead(other, spawn("held:a"), spawn("held:b"))
            variables = server.env | {"OPENAI_BASE_URL": other.url}
            runs.append(server.launch(*run("[[lead]]", workspace), env=variables))
            await eventually(lambda other=other: len(other.turns_of("held")) == 2, 30)
        await server.start()
        assert await alone.ask("[[quick:before]]") == "RESULT(before)"
        for process, gate in zip(runs, gates, strict=True):  # the first takes the embedded Redis with it
            gate["a"].set()
            gate["b"].set()
            assert await exit_code(process) == 0, server.log.read_text()
        assert await alone.ask("[[quick:after]]") == "RESULT(after)"
    finally:
        for other in others:
            await other.stop()
    assert server.log.read_text().count("seen 2") == 2
    assert {turn.role for turn in model.turns} == {"quick"}
    assert not any(other.turns_of("quick") for other in others)

    await alone.say(1, "And now?")  # once its run is over, a session is the server's like any other
    await eventually(lambda: model.turns_of("lead"))


async def test_a_run_leaves_the_servers_waiting_work_alone(alone, model, workspace):
    script(model, "quick")
    await alone.server.start("--workers", "0")
    waiting = await alone.start("[[quick:theirs]]")
    await asyncio.sleep(1)  # until it is overdue
    done = await alone.server.command(*run("[[quick:mine]]", workspace))
    assert done.stdout == "RESULT(mine)\n"
    assert (await alone.get(waiting))["phase"] == "RUNNING"
    assert model.turns_of("quick", "theirs") == []


async def test_the_task_of_a_killed_run_goes_on_at_the_next_serve(alone, model, workspace):
    gates = held(model)
    lead(model, spawn("held:a"))
    process = alone.server.launch(*run("[[lead]]", workspace))
    await eventually(lambda: model.turns_of("held"), 30)
    members = tree(process)
    process.send_signal(signal.SIGKILL)
    await eventually(lambda: not any(map(alive, members)))
    gates["a"].set()
    await alone.server.start()
    assert await alone.answer(1) == "seen 1"
    assert await alone.outcomes(1) == [("COMPLETED", "DELIVERED")]


async def test_ctrl_c_cancels_the_task_and_ends_its_commands(fresh, model, workspace):
    script(model, "sleeper", call("shell", command="touch begun; sleep 600"))
    lead(model, spawn("sleeper", title="Sleep well"))
    terminal = Terminal(fresh, *run("[[lead]]", workspace))
    await terminal.shows("Waiting for 1 subagent")
    await eventually((workspace / "begun").exists)
    await terminal.shows("1 tool call")
    members = tree(terminal.process)
    terminal.type("\x1a")
    await terminal.shows("cannot be paused")
    terminal.type("\x03")
    assert await terminal.exit_code() == 130
    assert "[#1 Sleep well] cancelled" in terminal.text
    await eventually(lambda: not any(map(alive, members)), 2)


async def test_what_a_model_writes_is_shown_and_not_obeyed(fresh, model, workspace):
    gates = held(model)

    @model.role
    async def hostile(turn):
        calls = [spawn("held:a", title="[bold red]x[/] [/oops]"), call("glob", pattern=HOSTILE)]
        return Reply(HOSTILE, calls if turn.step == 0 else [])

    terminal = Terminal(fresh, *run("[[hostile]]", workspace))
    await terminal.shows("  #1 [bold red]x[/] [/oops]")
    gates["a"].set()
    assert await terminal.exit_code() == 0
    assert not {"\x07", "\x9b"} & set(terminal.text)
    assert "\x1b]" not in terminal.text
    assert terminal.text.endswith("\\x1b]0;owned\\x07\\x9b2J[bold red]x[/]\r\n")


async def test_approvals_are_asked_in_the_terminal_and_denied_without_one(fresh, model, workspace):
    @model.role
    async def writer(turn):
        names = ["first.txt", "second.txt"][turn.step :]
        return use(call("write_file", path=names[0], content=f"in {names[0]}\n")) if names else Reply("done")

    done = await fresh.command(*run("[[writer:piped]]", workspace, "--permission-level", "ask"))
    assert (done.returncode, done.stderr.count("Denied, as there is no terminal")) == (0, 2)
    assert all(map(is_error, last(model, "writer").results("write_file")))

    terminal = Terminal(fresh, *run("[[writer:asked]]", workspace, "--permission-level", "ASK"))
    terminal.type("y\n")  # too early to count
    for times, answer in ((1, "\n"), (2, "y\n")):
        await terminal.shows("Allow it?", times)
        terminal.type(answer)
    assert await terminal.exit_code() == 0
    assert "+in second.txt" in terminal.text
    assert sorted(path.name for path in workspace.iterdir()) == ["note.txt", "second.txt"]
