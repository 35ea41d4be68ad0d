"""Changing, rewinding and finding a session from its page."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, script, use

from .support import assert_accessible, assert_as_if_loaded, button, confirm, reaches, say, watch


async def test_settings_change_only_what_was_edited(page, api, model):
    script(model, "asker", call("shell", command="git status"))
    session = await watch(page, api, "[[asker]]", permission_level="ASK", token_budget=90_000)
    await expect(page).to_have_title(re.compile("^Needs approval · "))
    await assert_accessible(page, "approval")
    await button(page, "Allow for this session").click()
    await reaches(page, "Completed")
    await button(page, "About this session").click()
    await assert_accessible(page, "menu")
    await button(page, "Settings…").click()
    form = page.locator("#settings")
    await form.get_by_label("Title").fill("Renamed <b>")
    await form.get_by_label("Effort").select_option("high")
    await form.get_by_label("Token budget").fill("")
    await form.get_by_label("Allowed hosts").fill("not/a/host")
    await form.get_by_role("checkbox").uncheck()
    await button(page, "Save").click()
    await expect(form.get_by_role("alert")).to_contain_text("not/a/host")
    await assert_accessible(page, "settings")
    await api.call("PATCH", f"/sessions/{session}", {"permission_level": "READ_WRITE"})
    await form.get_by_label("Allowed hosts").fill("example.com, registries")
    await button(page, "Save").click()
    await expect(page).to_have_title("Completed · Renamed <b> · Retinue")
    await expect(page.locator("#sessions [aria-current]")).to_have_text("Renamed <b>")
    changed = await api.get(session)
    assert (changed["effort"], changed["token_budget"], changed["grants"]) == ("high", None, [])
    assert changed["allowed_hosts"] == ["example.com", "registries"]
    assert changed["permission_level"] == "READ_WRITE"


@pytest.mark.rewrites_history
async def test_one_button_carries_out_a_plan(page, api, model, workspace):
    @model.role
    async def planner(turn):
        if "write_file" in turn.tools and not turn.results("write_file"):
            return use(call("write_file", path="made.txt", content="made"))
        return Reply("1. Write made.txt")

    session = await watch(page, api, "[[planner]]", permission_level="READ_ONLY")
    await expect(page.locator("#planned")).to_be_visible()
    await assert_accessible(page, "plan")
    await button(page, "Carry out the plan").click()
    await eventually((workspace / "made.txt").exists, 30)
    assert (await api.ended(session))["permission_level"] == "READ_WRITE"
    await expect(page.locator("#planned")).to_have_count(0)


async def test_a_mistyped_model_is_replaced_and_the_run_goes_on(page, api, model):
    @model.role
    async def typo(turn):
        return Reply("No such model", status=404) if turn.body["model"] == "scriptd" else Reply("Found.")

    await watch(page, api, "[[typo]]", model="openai:scriptd")
    await expect(page.locator("#failure")).to_contain_text("No such model")
    await assert_accessible(page, "other-model")
    await button(page, "Use this model").click()
    await expect(page.locator("#log")).to_contain_text("Found.")


@pytest.mark.rewrites_history
async def test_a_rewound_message_is_edited_and_a_redo_brings_all_back(page, api, model, workspace):
    @model.role
    async def main(turn):
        if turn.messages[-1]["content"] == "Delegate it.":
            return use(call("delegate", agent_type="worker", task="[[writer]]", title="Writer"))
        return Reply("Done.")

    script(model, "writer", call("write_file", path="made.txt", content="made"))
    session = await watch(page, api, "[[main]] Hello.")
    await reaches(page, "Completed")
    await say(page, "Delegate it.")
    await expect(page.locator("#log .prose")).to_have_text(["Done.", "Done."])
    await api.ended(session)
    box = page.get_by_label("Message", exact=True)

    async def rewind():
        await button(page, "Rewind to here").last.click()
        await expect(page.locator("#consequences")).to_contain_text("made.txt")
        await assert_accessible(page, "rewind")
        await confirm(page)
        await expect(box).to_have_value("Delegate it.")
        await expect(page.locator(".said")).to_have_count(1)
        await expect(page.locator(".tab")).to_have_count(1)
        assert not (workspace / "made.txt").exists()

    await rewind()
    await assert_accessible(page, "rewound")
    await button(page, "Redo").click()
    await expect(page.locator(".tab")).to_have_count(2)
    await expect(box).to_have_value("")
    assert (workspace / "made.txt").exists()
    await assert_as_if_loaded(page)
    await rewind()
    await say(page, "Leave it.")
    await expect(page.locator("#log .prose")).to_have_text(["Done.", "Done."])
    assert "Delegate it." not in last(model, "main").text
    await expect(page.locator("#rewound")).to_have_count(0)


async def test_the_sidebar_finds_what_was_said_and_keeps_its_place(browse, server, api, model):
    page = await browse(server, "ada", viewport={"width": 1280, "height": 420})
    old = await api.start("请先备份 the <i>quokka</i> table.", title="Older")
    await api.ended(old)
    others = [await api.start(None, title=f"Filler {n}") for n in range(12)]
    await page.goto("/")
    await page.locator(f"#listed-{others[1]}").click()
    await expect(page.locator("#sessions [aria-current]")).to_be_in_viewport()
    top = await page.locator("#sessions").evaluate("list => list.scrollTop")
    await page.locator(f"#listed-{others[2]}").click()
    await expect(page.locator("h1")).to_have_text("Filler 2")
    assert await page.locator("#sessions").evaluate("list => list.scrollTop") == top > 0
    await api.say(old, "Again.")
    await expect(page.locator("#sessions a").first).to_have_text("Older")
    await page.get_by_label("Search sessions").fill("备份 QUOKKA")
    await expect(page.locator(".found")).to_contain_text("请先备份 the <i>quokka</i> table.")
    await page.locator(".found b").click()
    await expect(page.locator("h1")).to_have_text("Older")
    await expect(page.locator(".found b")).to_have_text("quokka")
    await assert_accessible(page, "search")
    await button(page, "About this session").click()
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export as JSON").click()
    assert "quokka" in json.dumps(json.loads((await (await download.value).path()).read_text()))


async def test_a_page_that_is_out_of_sight_tells_of_an_approval_and_an_end(page, api, model):
    await page.add_init_script("""
        window.told = [];
        window.Notification = class {
            static permission = "granted";
            constructor(what, {body}) { told.push([what, body]); }
        };
        Object.defineProperty(document, "hidden", {value: true});
    """)
    script(model, "asker", call("shell", command="true"))
    session = await watch(page, api, "[[asker]]", permission_level="ASK", title="Chores")
    await expect(page).to_have_title("Needs approval · Chores · Retinue")
    await eventually(lambda: page.evaluate("told.length"), 30)
    await button(page, "Approve").click()
    await expect(page).to_have_title("Completed · Chores · Retinue")
    await eventually(lambda: page.evaluate("told.length > 1"), 30)
    assert await page.evaluate("told") == [["Needs approval", "Chores"], ["Completed", "Chores"]]
    await button(page, "Account: ada").click()
    await assert_accessible(page, "account")
    await page.get_by_role("switch", name="Notifications").uncheck()
    await api.say(session, "More.")
    await asyncio.gather(api.ended(session), expect(page.locator("#pane .said")).to_have_count(2))
    assert await page.evaluate("told.length") == 2
