"""`retinue run` with earlier sessions, piped text, schemas, frames and workflows; and `retinue sessions`."""

import asyncio
import json
import subprocess

from tests.support.commands import refusal
from tests.support.product import COMMAND, eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, lead, script, spawn, use

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


async def run(server, workspace, *options, stdin=subprocess.DEVNULL):
    command = [*COMMAND, "run", *options]
    settings = {"env": server.env, "cwd": workspace, "stdin": stdin, "capture_output": True, "text": True}
    return await asyncio.to_thread(subprocess.run, command, timeout=120, **settings)


async def test_later_turns_have_the_history_but_not_the_schema_or_the_denials(
    fresh, model, workspace, tmp_path
):
    @model.role
    async def counter(turn):
        replies = [
            use(call("web_fetch", url="https://unlisted.invalid/")),
            Reply("seven"),
            Reply('Here it is:\n```json\n{"n": 7}\n```'),
        ]
        said = sum(message["role"] == "assistant" for message in turn.messages)
        return replies[said] if said < len(replies) else Reply("in plain words 备份")

    schema = tmp_path / "schema.json"
    schema.write_text("\ufeff" + json.dumps(SCHEMA, indent=2), newline="\r\n")
    first = await run(fresh, workspace, "[[counter]] Count", "--output-schema", str(schema))
    assert (first.returncode, json.loads(first.stdout)) == (3, {"n": 7}), first.stderr
    assert '"required": ["n"]' in model.turns[0].text

    second = await run(fresh, workspace, "-c", "And in words?", "--model", "openai:other")
    assert (second.returncode, second.stdout) == (0, "in plain words 备份\n"), second.stderr
    assert "web_fetch" not in second.stderr
    assert model.turns[-1].body["model"] == "other"

    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    assert "There is no session in" in (await run(fresh, elsewhere, "--continue", "Hello")).stderr
    third = json.loads((await run(fresh, elsewhere, "--resume", "1", "Again", "--json")).stdout)
    assert (third["id"], third["workspace"], third["model"]) == (1, str(workspace), "openai:other")

    found = await fresh.command("sessions", "备份", "PLAIN")
    assert found.stdout.startswith("1 ") and "in plain words" in found.stdout
    assert (await fresh.command("sessions", "absent")).stdout == ""
    assert [row["id"] for row in json.loads((await fresh.command("sessions", "--json")).stdout)] == [1]


async def test_bad_options_are_refused_with_their_cause(fresh, tmp_path):
    (tmp_path / "bad.json").write_text('{"type": "thing"}')
    for options, cause in [
        (["Hi", "--output-schema", str(tmp_path / "bad.json")], "is not a usable JSON Schema"),
        (["--workflow", "review", "--args", "{oops"], "--args is not JSON"),
        (["Hi", "--workflow", "review"], "takes no prompt"),
        ([], "Give the task"),
        (["--workflow", "missing"], "none of best_of, migrate, review"),
        (["Hi", "--resume", "seven"], "No admin has a session seven"),
        (["Hi", "--user", "nobody"], "no admin named nobody"),
    ]:
        assert cause in await refusal(fresh, "run", *options, "--workspace", str(tmp_path))


async def test_piped_text_is_added_and_an_idle_pipe_is_given_up_aloud(fresh, model, workspace):
    script(model, "review")
    with subprocess.Popen(["printf", "+a line of the diff"], stdout=subprocess.PIPE) as writer:
        await run(fresh, workspace, "[[review:piped]]", stdin=writer.stdout)
    assert "[[review:piped]]\n\n+a line of the diff" in last(model, "review").text

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as idle:
        done = await run(fresh, workspace, "[[review:idle]]", stdin=idle.stdout)
        assert (done.stdout, "nothing came on stdin" in done.stderr) == ("RESULT(idle)\n", True)

        command = [*COMMAND, "run", "[[review:slow]]", "--stdin", "--workspace", str(workspace)]
        with subprocess.Popen(command, env=fresh.env, stdin=idle.stdout, stderr=subprocess.PIPE) as slow:
            assert b"Waiting for the end of stdin" in await asyncio.to_thread(slow.stderr.readline)
            idle.stdin.write(b"late text")
            idle.stdin.close()
            await asyncio.to_thread(slow.communicate)
    assert "late text" in last(model, "review", "slow").text


async def test_the_git_status_is_that_after_the_program_that_pipes_the_task(fresh, model, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    script(model, "review")
    fixer = "sleep 1; touch fixed.txt; echo '[[review]]'"
    with subprocess.Popen(fixer, shell=True, cwd=workspace, stdout=subprocess.PIPE) as writer:
        await run(fresh, workspace, "-", stdin=writer.stdout)
    assert "?? fixed.txt" in json.dumps(last(model, "review").body)


async def test_stream_json_has_every_frame_of_the_family_once_and_merges_are_told(fresh, model, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    script(model, "writer", call("write_file", path="out.txt", content="hello\n"))
    script(model, "idle")
    lead(model, spawn("writer", title="Write it", isolation="worktree", hold=True), spawn("idle"))
    done = await run(fresh, workspace, "[[lead]]", "--stream-json")
    frames = [json.loads(line) for line in done.stdout.splitlines()]
    for session in (1, 2, 3):
        stored = [frame for frame in frames if frame["sessionId"] == session and "seq" in frame]
        assert [frame["seq"] for frame in stored] == list(range(1, len(stored) + 1))
        assert "COMPLETED" in [frame["data"].get("phase") for frame in stored]
    assert [frame for frame in frames if "seq" in frame][-1]["sessionId"] == 1
    assert "content_delta" in {frame["type"] for frame in frames}
    assert "; held, not merged (branch retinue/" in done.stderr


async def test_a_workflow_is_one_line_with_its_log_and_prints_its_result(fresh, model, workspace):
    script(model, "worker")
    saved = workspace / ".retinue/workflows/wide.py"
    saved.parent.mkdir(parents=True)
    saved.write_text(
        "import asyncio\n"
        "log('starting')\n"
        "done = await asyncio.gather(*[agent(f'[[worker:{n}]]', stage='work') for n in range(args['n'])])\n"
        "{'last': done[-1]['result']}\n"
    )
    done = await run(fresh, workspace, "--workflow", "wide", "--args", '{"n": 30}')
    assert (done.returncode, done.stdout) == (0, '{"last": "RESULT(29)"}\n'), done.stderr
    assert "[#1 wide] starting" in done.stderr
    assert "[#1 wide] completed, work: 30 completed" in done.stderr
    assert len(done.stderr.splitlines()) < 10

    saved.write_text("1 / 0")
    failed = await run(fresh, workspace, "--workflow", str(saved))
    assert (failed.returncode, failed.stdout, "ZeroDivisionError" in failed.stderr) == (1, "", True)


async def test_a_killed_run_can_be_continued_but_a_live_one_cannot(fresh, model, workspace):
    gates = held(model)
    first = fresh.launch("run", "[[held:a]]", "--workspace", str(workspace))
    await eventually(lambda: model.turns_of("held"), 60)
    assert "is at work elsewhere" in (await run(fresh, workspace, "-c", "Hurry")).stderr
    first.kill()
    first.wait()
    gates["a"].set()
    done = await run(fresh, workspace, "-c", "Go on")
    assert (done.returncode, done.stdout) == (0, "RESULT(a)\n"), done.stderr
