"""What a session's page says of work that is under way, and how it is read by keyboard and on a phone."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.product import eventually
from tests.support.scenarios import commit_all
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, lead, script, spawn, use

from .support import PHONE, assert_accessible, assert_as_if_loaded, button, reaches, say, show, watch


async def test_the_keyboard_scrolls_an_answer_and_copies_its_code(page, api, model):
    @model.role
    async def tall(turn):
        return Reply("Top.\n\n" + "More.\n\n" * 60 + "```python\nprint(1)\n```")

    await watch(page, api, "[[tall]]")
    await reaches(page, "Completed")
    await expect(page.locator("#log pre")).to_be_in_viewport()
    await page.get_by_label("Message", exact=True).press("PageUp")
    await expect(page.locator("#log pre")).not_to_be_in_viewport()
    await button(page, "New side task").press("Tab")
    await expect(page.locator("#pane")).to_be_focused()
    await page.keyboard.press("Home")
    await expect(page.get_by_text("Top.")).to_be_in_viewport()
    for _ in range(3):  # Rewind, the code, and its button
        await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator("#toast")).to_have_text("Copied")


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_a_message_sent_during_a_reply_stays_below_it(page, api, model, is_stopped):
    go_on = asyncio.Event()

    @model.role
    async def slow(turn):
        return Reply("Second.") if "Also." in turn.text else Reply("First. Rest.", chunks=2, pause=go_on.wait)

    await watch(page, api, "[[slow]]")
    await expect(page.locator(".draft")).to_contain_text("First.")
    await say(page, "Also.")
    said = page.locator("#pane article")
    await expect(said).to_contain_text(["[[slow]]", "First.", "Also."])
    if is_stopped:
        await button(page, "Stop").click()
        await expect(page.get_by_text("Stopped before it was finished")).to_be_visible()
        await button(page, "Resume").click()
    go_on.set()
    await expect(page.locator("#log article")).to_contain_text(["[[slow]]", "First.", "Also.", "Second."])
    await expect(said).to_have_count(4)
    await assert_as_if_loaded(page)


async def test_a_call_that_is_stopped_or_denied_has_not_failed(page, api, model):
    script(model, "asker", call("shell", command="echo one"), call("shell", command="echo two; sleep 600"))
    await watch(page, api, "[[asker]]", permission_level="ASK")
    await button(page, "Deny").click()
    await expect(page.locator(".approval")).to_contain_text("sleep 600")
    await button(page, "Approve").click()
    await expect(page.locator(".live")).to_contain_text("two")
    await assert_accessible(page, "live-output")
    await button(page, "Stop").click()
    await expect(page.locator("#log summary")).to_contain_text(["Denied", "Stopped"])
    await expect(page.locator("#log")).not_to_contain_text("Failed")


async def test_retrying_is_shown_with_its_cause_and_only_while_it_lasts(page, api, model):
    finish = asyncio.Event()
    tries = [Reply("Busy", status=503)]

    @model.role
    async def flaky(turn):
        if turn.step:
            return Reply("Waiting.")
        return tries.pop() if tries else Reply("Back. Now.", [spawn("down")], chunks=2, pause=finish.wait)

    @model.role
    async def down(turn):
        return Reply("Bad gateway", status=502, headers={"Retry-After": "600"})

    await watch(page, api, "[[flaky]]")
    await expect(page.locator(".draft")).to_contain_text("Back.")
    await expect(page.locator("#retrying")).to_have_count(0)
    finish.set()
    await expect(page.locator("#strip")).to_contain_text(re.compile("Retrying: .*Bad gateway"))
    await expect(page.locator("#log summary")).to_contain_text("Retrying")
    await assert_accessible(page, "retrying-child")
    await show(page, "Timeline")
    await expect(page.locator(".bar").last.get_by_role("img")).to_have_accessible_name("Retrying")


async def test_a_phone_shows_that_tabs_and_cards_go_on(browse, server, api, model):
    @model.role
    async def child(turn):
        return Reply("A line.\n\n" * int(turn.arg))

    held(model)
    lead(
        model,
        spawn("child:1", title="Short"),
        spawn("child:9", title="Long"),
        *[spawn("held", title="Twin")] * 2,
    )
    page = await browse(server, "ada", **PHONE)
    await watch(page, api, "[[lead]]")
    await expect(page.locator(".card")).to_have_count(2)
    await expect(page.locator(".card", has_text="Long").get_by_text("Read all")).to_be_visible()
    await expect(page.locator(".card", has_text="Short").get_by_text("Read all")).to_be_hidden()
    assert len(set(await page.locator("#strip .number").all_inner_texts())) == 2
    await assert_accessible(page, "family")
    await button(page, "All tabs").click()
    await assert_accessible(page, "all-tabs")
    await page.locator("#all-tabs").get_by_role("link", name="Short").click()
    await expect(page.locator("h1")).to_have_text("Short")
    await button(page, "About this session").click()
    await expect(page.get_by_role("button", name="Delete")).to_have_count(0)


async def test_a_link_that_is_followed_during_a_restart_opens_afterwards(browse, alone, model):
    lead(model, spawn("child", title="Helper"))
    await alone.server.start()
    page = await browse(alone.server, "ada")
    await watch(page, alone, "[[lead]]")
    await reaches(page, "Completed")
    home = await page.context.new_page()
    await home.goto("/")
    await alone.server.crash()
    for each, link in ((page, page.locator(".tab").last), (home, home.locator("#sessions a"))):
        await expect(each.locator("#offline")).to_be_visible()
        await link.click()
        await expect(each.locator("#toast")).to_contain_text("will open when it is back")
    await alone.server.start()
    await expect(page.locator("h1")).to_have_text("Helper")
    await expect(home.locator("h1")).to_have_text("[[lead]]")


async def test_a_workflow_has_one_card_one_tab_and_one_bar(browse, page, api, model):
    gates = held(model)
    source = """\
import asyncio
async def item(n):
    await agent("[[refuser]]" if n == 13 else "[[quick]]", title=f"Find {n}", stage="Find")
    return n < 2 and (await agent("[[held:1]]", title=f"Verify {n}", stage="Verify"))["status"]
log("Begun.")
(await asyncio.gather(*[item(n) for n in range(14)]))[:2]
"""

    @model.role
    async def refuser(turn):
        return Reply("Not allowed", status=403)

    @model.role
    async def lead(turn):
        return (
            Reply("ok")
            if turn.step
            else use(call("run_workflow", title="Audit", script=source, most_agents=30))
        )

    await watch(page, api, "[[lead]]")
    await expect(page.locator("#strip")).to_contain_text("16 agents")
    await page.locator(".tab", has_text="Audit").click()
    await expect(page.locator("#stages")).to_contain_text(
        re.compile(r"Find\s*Failed1Completed13\s*Verify\s*Running2")
    )
    await expect(page.locator("#agents li").first).to_contain_text("Not allowed")
    await expect(page.locator("#spend")).to_contain_text("16 of at most 30")
    await assert_accessible(page, "workflow")
    phone = await browse(api.server, "ada", **PHONE)
    await phone.goto(page.url)
    await assert_accessible(phone, "workflow")
    await page.locator("#stages").get_by_role("link", name="Verify").click()
    await expect(page.locator("#agents li")).to_have_count(2)
    await page.locator("#agents a").first.click()
    await expect(page.locator("#log")).to_contain_text("[[held:1]]")
    gates["1"].set()
    await page.get_by_role("link", name="Main agent").click()
    await expect(page.locator(".card")).to_contain_text(re.compile(r"16 agents\s*1 failed"))
    await eventually(lambda: page.evaluate("document.querySelectorAll('.tab').length === 2"))
    await assert_accessible(page, "workflow-card")
    await show(page, "Timeline")
    await expect(page.locator(".bar")).to_have_count(2)
    await assert_accessible(page, "timeline")


async def test_a_plan_a_process_and_held_work_share_the_dock(browse, page, api, model, workspace):
    commit_all(workspace)
    steps = [{"text": "Serve it", "status": "done"}, {"text": "Try the change", "status": "in_progress"}]
    script(model, "writer", call("write_file", path="attempt.txt", content="held\n"))
    lead(
        model,
        call("update_plan", steps=steps),
        call("write_file", path="own.txt", content="own\n"),
        call("shell", command="echo serving; sleep 600", background=True),
        spawn("writer", title="Attempt", isolation="worktree", hold=True),
    )
    session = await watch(page, api, "[[lead]]")
    await reaches(page, "Completed")
    await expect(page.locator(".call", has_text="Attempt")).to_contain_text("Held")
    phone = await browse(api.server, "ada", **PHONE)
    await phone.goto(page.url)
    for each in (page, phone):
        await each.locator("#plan summary").click()
        await assert_accessible(each, "dock")
        await expect(button(each, "Send")).to_be_in_viewport()
        await each.locator(".call").get_by_role("link", name="Attempt").click()
        await expect(each.locator("#state")).to_have_text("Held")
        await assert_accessible(each, "held")
        await each.goto(f"/sessions/{session}/publish/")
        await assert_accessible(each, "publish")
    await phone.goto(f"/sessions/{session}/")
    await phone.locator(".composer .settings").click()
    await expect(button(phone, "Save")).to_be_in_viewport()
    await assert_accessible(phone, "settings")
