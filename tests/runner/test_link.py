import asyncio
import contextlib
import socket
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as MockServer
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from sessions_app.runner import link, protocol
from sessions_app.runner.presence import Presence
from sessions_app.runner.served_folder import ServedFolder
from sessions_app.runner.work import Work
from sessions_app.workspace.operations.table import operations
from tests.runner.support import Cable, local
from tests.support.scripts import last
from tests.workspace_flows.support import shell


@pytest.fixture
def work(workspace, tmp_path):
    (home := tmp_path / "home").mkdir()
    return Work(ServedFolder(str(workspace), home, allow_full=False), Presence(home))


async def test_what_cannot_work_ends_with_one_sentence(launch, member, server, workspace):
    async with MockServer(web.Application()) as other_site:
        attempts = {
            "refused the token": launch(server.url, "rtn_wrong", workspace),
            "Set RETINUE_TOKEN": launch(server.url, "", workspace),
            "The URL must be": launch(server.url.removeprefix("http://"), member.token, workspace),
            "is no Retinue server": launch(str(other_site.make_url("/")), "token", workspace),
            "is not a folder": launch(server.url, member.token, workspace / "note.txt"),
        }
        for cause, runner in attempts.items():
            assert await runner.exit_code() == 1
            [line] = runner.output.splitlines()
            assert cause in line


async def test_an_address_that_never_answers_is_given_up(work, monkeypatch):
    monkeypatch.setattr(link, "FIRST_TRY_SECONDS", 0.2)
    with socket.socket() as deaf, pytest.raises(link.CannotServe, match="cannot be reached"):
        deaf.bind(("127.0.0.1", 0))
        await link.stay_connected(URL(f"http://127.0.0.1:{deaf.getsockname()[1]}"), "token", work)


async def test_a_link_that_goes_silent_is_replaced(member, model, work, monkeypatch):
    monkeypatch.setattr(link, "HEARTBEAT_SECONDS", 0.5)
    async with Cable(member.server.port) as cable:
        running = asyncio.create_task(link.stay_connected(URL(cable.url), member.token, work))
        try:
            await member.answer(await local(member, model))
            cable.go_silent()
            await member.answer(await local(member, model, shell("echo back")))
        finally:
            running.cancel()
            await work.stop()
    assert last(model, "solo").results("shell") == ["back\n[exit code 0]"]


def test_the_runner_loads_no_django():
    probe = (
        "import sys, config.command_line.main, sessions_app.runner.cli; "
        "print({'django', 'redis'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


RESULTS = [protocol.annotations_of(function)["return"] for function in operations().values()]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["text", "changes", "branch", "x"]), inner)
    ),
)


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES, st.integers(0, 3 * protocol.PIECE), st.sampled_from(RESULTS))
def test_any_message_arrives_whole_and_fits_a_shape_or_is_malformed(value, padding, shape):
    message, inbox = {"value": value, "padding": "x" * padding}, protocol.Inbox()
    *early, arrived = map(inbox.add, protocol.frames(message))
    assert arrived == message and not any(early)
    with contextlib.suppress(protocol.Malformed):
        assert protocol.checked(value, shape) == value
