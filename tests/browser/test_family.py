import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, lead, script, spawn, use

from .support import assert_as_if_loaded, button, reaches, say, show, watch


async def test_children_get_tabs_without_focus_and_one_card_each(page, api, model):
    gates = held(model)
    lead(model, *(spawn(f"held:{n}", title="Same") for n in range(10)))
    await watch(page, api, "[[lead]]")
    await expect(page.locator("#children .tab")).to_have_count(10)
    await expect(page.locator("#waiting")).to_have_text("Waiting for 10 subagents")
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    await expect(page.locator(".tab[aria-current]")).to_have_text("Main agent")
    await expect(page.locator(".step").first).to_contain_text(re.compile(r"Same\s*worker#\d+Running"))
    gates["0"].set()
    await expect(page.locator(".card")).to_contain_text("RESULT(0)")
    await expect(page.locator(".step").first).to_contain_text("Completed")
    await expect(page.locator("#waiting")).to_have_text("Waiting for 9 subagents")
    for n in range(10):
        gates[str(n)].set()
    await reaches(page, "Completed")
    await expect(page.locator(".card")).to_have_count(10)
    await expect(page.locator("[data-since], main .dot.running")).to_have_count(0)
    await assert_as_if_loaded(page)
    await page.locator(".card", has_text="RESULT(7)").click()
    await expect(page.locator(".said")).to_contain_text("[[held:7]]")
    await page.go_back()
    await expect(page.locator(".card")).to_have_count(10)


async def test_a_childs_tab_is_read_only_and_streams_while_its_parent_is_parked(page, api, model):
    speak, finish = asyncio.Event(), asyncio.Event()

    @model.role
    async def child(turn):
        if not turn.step:
            return use(call("glob", pattern="*"), call("read_file", path="note.txt"))
        await speak.wait()
        return Reply("*So far* and no further.", chunks=2, pause=finish.wait)

    lead(model, spawn("child", title="Reader"))
    session = await watch(page, api, "[[lead]]")
    await api.parked(session)
    no_tool = re.compile(r"Reader#\d+\s+2 tool calls\s+\d:\d\d")  # both calls have ended
    await expect(page.locator("#strip")).to_contain_text(no_tool)
    await page.get_by_role("link", name="Main agent").press("ArrowRight")
    await page.keyboard.press("Enter")
    await expect(page.locator("#read-only")).to_contain_text("worker")
    await expect(page.locator("#dock :is(textarea, button)")).to_have_count(0)
    speak.set()
    await expect(page.locator(".draft em")).to_have_text("So far")
    finish.set()
    await reaches(page, "Completed")
    await expect(page.locator(".tab .dot.done")).to_have_count(2)
    await assert_as_if_loaded(page)


async def test_stop_ends_every_child_and_every_clock(page, api, model):
    held(model)
    lead(model, *(spawn(f"held:{n}") for n in range(30)))
    await watch(page, api, "[[lead]]")
    await expect(page.locator("#more-running")).to_have_text("and 25 more")
    await expect(page.locator("#tab-more")).to_have_text("6 earlier")
    await expect(page.locator("#children .tab").last).to_be_in_viewport()
    await button(page, "Show 18 more calls").click()
    await expect(page.locator(".step .badge.running")).to_have_count(30)
    await button(page, "Stop").click()
    await expect(page.locator(".step .badge.stopped")).to_have_count(30)
    await expect(page.locator("[data-since], main .dot.running, .card")).to_have_count(0)


async def test_the_timeline_has_a_bar_for_each_agent(page, api, model):
    gates = held(model)
    model.roles["broken"] = lambda turn: asyncio.sleep(0, Reply("No such model", status=404))
    script(model, "quick")
    lead(model, spawn("quick", title="Quick"), spawn("broken", title="Broken"), spawn("held:1", title="Slow"))
    await watch(page, api, "[[lead]]")
    await show(page, "Timeline")
    bars = page.locator(".bar")
    await expect(bars).to_have_class(["bar running", "bar done", "bar failed", "bar running"])
    gates["1"].set()
    await expect(bars).to_have_class(["bar done", "bar done", "bar failed", "bar done"])
    await expect(bars.locator(".usage")).to_contain_text(
        ["330 tokens", "110 tokens", "0 tokens", "110 tokens"]
    )
    await expect(page.locator(".toolbar .usage")).to_contain_text("550 tokens")
    await assert_as_if_loaded(page)


@pytest.mark.rewrites_history
async def test_a_forked_side_task_is_started_spoken_to_and_stopped(page, api, model):
    @model.role
    async def main(turn):
        if "Hang on" in turn.text:
            await asyncio.Event().wait()
        return Reply(f"Reply {len(turn.messages)}")

    session = await watch(page, api, "[[main]] The secret is 42.")
    await reaches(page, "Completed")
    await button(page, "New side task").click()
    await page.get_by_label("Fork this conversation").check()
    await page.get_by_role("textbox", name="Side task").fill("What is it?")
    await button(page, "Start").click()
    await expect(page.locator(".tab[aria-current]")).to_contain_text("What is it?")
    await expect(page.locator("#log article")).to_have_text(["You: What is it?", "Reply 4"])
    assert "The secret is 42." in last(model, "main").text
    await say(page, "Hang on")
    await button(page, "Stop").click()
    await reaches(page, "Stopped")
    assert (await api.get(session))["phase"] == "COMPLETED"
    await show(page, "Timeline")
    await expect(page.locator(".bar.stopped")).to_contain_text("Side task")


async def test_the_page_catches_up_after_a_crash_in_mid_run(browse, alone, model):
    gates, go_on = held(model), asyncio.Event()
    model.roles["talker"] = lambda turn: asyncio.sleep(0, Reply("Half. Whole.", chunks=2, pause=go_on.wait))
    lead(model, spawn("held:1"), spawn("talker", title="Talker"))
    await alone.server.start()
    parent = await browse(alone.server, "ada")
    await watch(parent, alone, "[[lead]]")
    child = await parent.context.new_page()
    await child.goto(await parent.locator(".tab", has_text="Talker").get_attribute("href"))
    await expect(child.locator(".draft")).to_contain_text("Half.")
    await alone.server.crash()
    await expect(parent.locator("#offline")).to_be_visible()
    gates["1"].set()
    go_on.set()
    await alone.server.start()
    await reaches(parent, "Completed")
    await expect(parent.locator(".card")).to_have_count(2)
    await expect(parent.locator("#offline")).to_be_hidden()
    await expect(child.locator(".reply")).to_have_text("Half. Whole.")
    await assert_as_if_loaded(parent)
    await assert_as_if_loaded(child)


async def test_the_page_catches_up_with_all_that_a_dropped_socket_missed(page, api, model):
    gates, sockets, online = held(model), [], True

    async def connect(socket):
        if online:
            sockets.append(socket.connect_to_server())
        else:
            await socket.close()

    lead(model, spawn("held:1"), spawn("held:2"))
    await page.route_web_socket("**/ws/", connect)
    session = await watch(page, api, "[[lead]]")
    await expect(page.locator("#waiting")).to_be_visible()
    online = False
    await page.context.set_offline(True)
    await sockets[-1].close()
    await expect(page.locator("#offline")).to_be_visible()
    gates["1"].set()
    gates["2"].set()
    await api.ended(session)
    await api.ask("Started meanwhile")
    online = True
    await page.context.set_offline(False)
    await expect(page.locator(".card")).to_have_count(2)
    await expect(page.locator("#sessions")).to_contain_text("Started meanwhile")
    await assert_as_if_loaded(page)
