"""`retinue chat`, in a real terminal."""

import asyncio
import io
import json
import random
from itertools import pairwise

import pytest
from rich.console import Console

from config.command_line.interactive.streamed_markdown import StreamedMarkdown
from tests.support.commands import refusal
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, lead, script, spawn, use
from tests.support.terminal import Terminal

DOCUMENT = (
    "# Title\n\nA List<T>, **注意：**请 and \x1b]0;owned\x07 &#x202e;.\r\n\r\n- one\n\n- two\n\n"
    "```python\nfirst = 1\n\nsecond = 2\n```\nAfter\n---\n\n| a | b |\n| - | - |\n| 1 | 2 |\n\nThe end."
)


async def open_chat(server, workspace, *options):
    terminal = Terminal(server, "chat", "--workspace", str(workspace), *options)
    await terminal.displays("/help lists the commands")
    return terminal


def printed_words(blocks):
    console = Console(file=io.StringIO(), width=80)
    for block in blocks:
        console.print(block)
    return console.file.getvalue().split()


@pytest.mark.parametrize("seed", range(10))
def test_a_reply_reads_the_same_however_it_is_cut(seed):
    cuts = [0, *sorted(random.Random(seed).sample(range(1, len(DOCUMENT)), 5 + 10 * seed)), len(DOCUMENT)]
    reply, blocks = StreamedMarkdown(), []
    for start, end in pairwise(cuts):
        blocks += reply.extend(start, DOCUMENT[start:end])
    assert blocks
    words = printed_words([*blocks, *reply.finish(DOCUMENT)])
    assert words == printed_words(StreamedMarkdown().finish(DOCUMENT))
    assert {"List<T>,", "注意：请", "\\x1b]0;owned\\x07", "\\u202e."} <= set(words)


async def test_it_streams_shows_subagents_and_takes_typing_while_it_works(fresh, model, workspace):
    gates, go_on = held(model), asyncio.Event()

    @model.role
    async def talker(turn):
        if not turn.step:
            return use(spawn("held:a", title="Look [bold]around"))
        if "RESULT(a)" not in turn.text:
            return Reply("Noted." if "Also the docs" in turn.text else "Started.")
        return Reply(
            "Some **bold** words come first.\n\nAnd `code` follows later.", chunks=2, pause=go_on.wait
        )

    chat = await open_chat(fresh, workspace)
    await chat.enter("[[talker]] Begin", "Waiting for 1 subagent")
    await chat.displays("#1 Look [bold]around  running")
    await chat.enter("Also the docs\\\rplease\x1b[200~\rpasted\r中文\x1b[201~", "Noted.")
    assert "Also the docs\nplease\npasted\n中文" in last(model, "talker").text
    chat.type("half typed")
    gates["a"].set()
    await chat.displays("Some bold words")
    assert "follows later" not in chat.screen
    go_on.set()
    await chat.displays("And code follows later.")
    await eventually(lambda: "Working" not in chat.screen and "› half typed" in chat.screen)
    assert (chat.screen.count("Some bold words"), chat.screen.count("[bold]around] completed")) == (1, 1)

    chat.type("\x03/new\r")
    await chat.enter("[[held:b]]", "Working")
    chat.type("\x03")
    await chat.displays("Stopped.")
    await chat.enter("/retry", "Working")
    chat.type("\x04")
    assert await chat.exit_code() == 0
    assert "Session 3 is cancelled" in chat.screen
    assert "needs a terminal" in await refusal(fresh, "chat")


@pytest.mark.rewrites_history
async def test_planning_approvals_rewinding_and_finding_it_again(fresh, model, workspace):
    @model.role
    async def planner(turn):
        if "Carry out the plan" not in turn.text:
            return Reply("The plan: write two files.")
        names = ["first.txt", "second.txt"][turn.step :]
        return use(call("write_file", path=names[0], content="in it\n")) if names else Reply("All done.")

    (workspace / "spec sheet.md").write_text("attached words")
    chat = await open_chat(fresh, workspace, "--permission-level", "ask")
    await chat.enter("/model nonsense", "is not set up")
    await chat.enter("/attach 'spec sheet.md'", "The next message has: spec sheet.md")
    await chat.enter("/plan", "It may now only read")
    chat.type("[[planner]] Read @not")
    await chat.displays("note.txt")
    await chat.enter("\tnow", "The plan: write two files.")
    assert "Read @note.txt now" in model.turns[0].text and "attached words" in model.turns[0].text
    await chat.enter("/model openai:other", "Model: openai:other")
    await chat.enter("/go", "+++ b/first.txt")
    await chat.enter("y", "+++ b/second.txt")
    await chat.enter("Not that one", "All done.")
    assert "Not that one" in last(model, "planner").text and last(model, "planner").body["model"] == "other"
    await eventually(lambda: "Working" not in chat.screen)

    await chat.enter("/rewind", "2  Carry out the plan.")
    await chat.enter("/rewind 2", "Undone: first.txt")
    assert not (workspace / "first.txt").exists()
    await chat.displays("› Carry out the plan.", 2)
    await chat.enter("\x03/redo", "Brought back: first.txt")
    await chat.enter("/export out.json", "Saved ")
    assert json.loads((workspace / "out.json").read_text())["messages"][-1]["content"] == "All done."
    await chat.enter("/export out.json", "exists")
    await chat.enter("/title Two files", "Title: Two files")
    await chat.enter("/new", "starts a new session")
    await chat.enter("/sessions write FILES", "/resume NUMBER opens one")
    await chat.enter("/resume 1", "All done.")
    await chat.enter("/undo first.txt", "Undone: first.txt")
    await chat.enter("/oops", "There is no command /oops")
    chat.type("/quit\r")
    assert await chat.exit_code() == 0


async def test_with_a_server_the_work_goes_on_after_leaving(api, server, model, workspace):
    gates = held(model)
    script(
        model, "slow", call("shell", command="touch begun; until [ -e go ]; do sleep 0.1; done; echo whole")
    )
    lead(model, spawn("held:a", title="Think"), spawn("slow"))
    chat = await open_chat(server, workspace, "[[lead]]")
    await eventually((workspace / "begun").exists, 60)
    chat.type("\x04")
    assert await chat.exit_code() == 0
    assert "goes on at the server" in chat.screen

    (workspace / "go").touch()
    chat = await open_chat(server, workspace, "--continue")
    await chat.displays("Think  running")
    gates["a"].set()
    await chat.displays("seen 2")
    assert "whole" in last(model, "slow").results("shell")[0]
    chat.type("\x04")
    assert await chat.exit_code() == 0


async def test_a_server_that_starts_later_takes_the_work_over(alone, model, workspace):
    gates = held(model)
    chat = await open_chat(alone.server, workspace, "[[held:a]]")
    await eventually(lambda: model.turns_of("held"), 60)
    await alone.server.start()
    chat.type("\x04")
    assert await chat.exit_code() == 0
    gates["a"].set()
    assert await alone.answer(1) == "RESULT(a)"
