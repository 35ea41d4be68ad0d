"""One session goes from the terminal to the browser, to an editor, and to a pull request."""

import pytest

from tests.browser.support import button, confirm, reaches, say
from tests.support.editor import open_editor
from tests.support.gitea import Gitea
from tests.support.scenarios import by_hand
from tests.support.scripted_model import Reply, text_of
from tests.support.scripts import call, held, last, spawn, use
from tests.support.terminal import Terminal

FILES = ("terminal.txt", "browser.txt", "mistake.txt", "editor.txt")


@pytest.fixture
async def gitea(tmp_path_factory):
    forge = Gitea(tmp_path_factory.mktemp("gitea"))
    await forge.start()
    yield forge
    forge.stop()


@pytest.mark.rewrites_history
async def test_from_chat_through_the_browser_and_an_editor_to_gitea(
    page, api, server, model, gitea, tmp_path
):
    gates, project = held(model), tmp_path / "project"
    url, repository = await gitea.new_repository()
    by_hand(f"git clone -q {url.replace('://', f'://{gitea.user}:{gitea.token}@')} project", tmp_path)
    by_hand(f"git remote set-url origin {url}", project)
    await api.post("/git-tokens", host=gitea.url, token=gitea.token)

    @model.role
    async def writer(turn):
        if not turn.step:
            return use(spawn("held:a", title="Look around"))
        asked = " ".join(text_of(message) for message in turn.messages if message["role"] == "user")
        written = " ".join(turn.results("write_file"))
        if wanted := [name for name in FILES if name in asked and name not in written]:
            return use(call("write_file", path=wanted[0], content="text\n"))
        return Reply(f"Wrote {len(turn.results('write_file'))} so far.")

    chat = Terminal(server, "chat", "--user", "ada", "--workspace", str(project))
    await chat.displays("New session")
    await chat.enter("[[writer]] Write terminal.txt", "Wrote 1 so far.")
    session = (await api.call("GET", "/sessions?q=terminal.txt"))["items"][-1]["id"]

    await page.goto(f"/sessions/{session}/")
    await say(page, "Also browser.txt")
    await chat.displays("› Also browser.txt")
    await chat.displays("Wrote 2 so far.")
    gates["a"].set()
    await reaches(page, "Completed")
    await say(page, "And mistake.txt")
    await chat.displays("Wrote 3 so far.")
    await api.ended(session)
    await button(page.locator(".said", has_text="And mistake.txt"), "Rewind to here").click()
    await confirm(page)
    await chat.displays("The conversation was rewound.")
    assert [name for name in FILES if (project / name).exists()] == ["terminal.txt", "browser.txt"]

    async with open_editor(server) as editor:
        await editor.load(session, project)
        assert editor.text("user_message_chunk") == "[[writer]] Write terminal.txtAlso browser.txt"
        assert await editor.prompt(session, "Last, editor.txt") == "end_turn"
    assert "mistake" not in last(model, "writer").text
    await chat.displays("› Last, editor.txt")

    await chat.enter("/publish topic --pr", f"pushes this to the branch topic of {url}")
    assert [branch["name"] for branch in await gitea.call("GET", f"{repository}/branches")] == ["main"]
    await chat.enter("/confirm", f"Pull request: {url}/pulls/1")
    published = await gitea.call("GET", f"{repository}/contents?ref=topic")
    assert {file["name"] for file in published} == {"README.md", "terminal.txt", "browser.txt", "editor.txt"}
    assert gitea.token not in chat.text
    chat.type("\x04")
    assert await chat.exit_code() == 0
