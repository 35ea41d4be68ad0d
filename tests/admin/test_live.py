"""The admin of a real server with running agents, in Chromium."""

import re

import pytest
from playwright.async_api import expect

from tests.support.chromium import chromium
from tests.support.product import eventually, kill, tree
from tests.support.scripts import held, lead, spawn

QUEUES = "/admin/django_rq/dashboard/"
expect.set_options(timeout=20_000)


@pytest.fixture
async def page(alone):
    """Signed in to a server that has no worker yet. Every request and script must succeed."""
    server, faults = alone.server, []
    await server.start("--workers", "0")
    async with chromium() as browser:
        page = await browser.new_page(base_url=server.url, viewport={"width": 1600, "height": 900})
        await page.goto((await server.command("link", "ada")).stdout.split()[-1])
        await page.goto("/admin/")
        page.on("pageerror", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(server.url) or faults.append(sent.url))
        yield page
    assert faults == []


async def two_running_children(api, model):
    gates = held(model)
    lead(model, spawn("held:1", title="First"), spawn("held:2", title="Second"))
    return await api.start("[[lead]] Go."), gates


async def test_cancelling_a_live_execution(alone, model, page):
    alone.server.launch("worker")
    session, gates = await two_running_children(alone, model)
    await eventually(lambda: len(model.turns_of("held")) == 2, 40)
    await page.get_by_role("link", name="Executions").click()
    await page.get_by_role("link", name="First").click()
    await page.get_by_role("button", name="Cancel execution").click()
    await expect(page.locator("#record")).to_contain_text("It was cancelled by an operator.")
    await eventually(lambda: model.turns_of("held", 1)[0].aborted)

    await page.goto("/admin/subagents_app/subagentexecution/?status__exact=RUNNING")
    row = page.locator("#result_list tbody tr")
    await expect(row).to_contain_text(re.compile(r"Second.*RUNNING.*active \d+s ago", re.DOTALL))
    await row.get_by_role("checkbox").check()
    gates["2"].set()
    await expect(row).to_contain_text(re.compile(r"COMPLETED.*DELIVERED.*1 round", re.DOTALL))
    await expect(row).not_to_contain_text("ago")
    await expect(row.get_by_role("checkbox")).to_be_checked()
    assert await alone.answer(session) == "seen 1"
    assert await alone.outcomes(session) == [("CANCELLED", "DELIVERED"), ("COMPLETED", "DELIVERED")]


async def test_rq_pages_follow_a_worker_through_its_death(alone, model, page):
    async def queues_show(main, subagents):
        """Each as: queued jobs, started jobs, workers."""
        await page.goto(QUEUES)
        await expect(page.locator("#queues td a")).to_have_text([str(n) for n in (*main, *subagents)])

    session, gates = await two_running_children(alone, model)
    await queues_show((1, 0, 0), (0, 0, 0))
    worker = alone.server.launch("worker")
    await queues_show((0, 0, 1), (0, 2, 1))

    await page.goto(f"{QUEUES}workers/1/")
    await page.locator("#queues td a").click()
    await expect(page.locator("#queues")).to_contain_text(
        re.compile(rf"busy\s*Jobs now\s*2.*{worker.pid}", re.S)
    )
    await page.goto(f"{QUEUES}queues/1/started/")
    await page.locator("#queues td a").first.click()
    await expect(page.locator("#queues")).to_contain_text(re.compile(rf"started.*-{worker.pid}-", re.S))
    await page.get_by_role("link", name=re.compile(r"Session \d")).click()
    await expect(page.locator("#history")).to_contain_text("Do it.")

    kill(tree(worker))
    await queues_show((0, 0, 0), (0, 0, 0))
    alone.server.launch("worker")
    await queues_show((0, 0, 1), (0, 2, 1))
    for gate in gates.values():
        gate.set()
    assert await alone.answer(session) == "seen 2"
    await queues_show((0, 0, 1), (0, 0, 1))


async def test_an_open_list_drops_rows_that_have_gone_or_changed(alone, page):
    gone, changed, kept = [await alone.start("Hello", title=title) for title in ("Gone", "Changed", "Kept")]
    await alone.post(f"/sessions/{gone}/cancel")
    await page.goto("/admin/sessions_app/session/")
    rows = page.locator("#result_list tbody tr")
    await expect(rows).to_have_count(3)
    await alone.status("DELETE", f"/sessions/{gone}")
    await expect(rows).to_have_count(2)

    await page.goto("/admin/sessions_app/session/?work=queued")
    await expect(rows).to_have_count(2)
    await alone.post(f"/sessions/{changed}/cancel")
    await expect(rows).to_have_text([re.compile(rf"{kept}.*Kept", re.DOTALL)])
