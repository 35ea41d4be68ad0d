import asyncio

from playwright.async_api import expect

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, script, use

from .support import assert_as_if_loaded, button, confirm, reaches, say, watch

HOSTILE = """\
<script>alert(1)</script><img src=x onerror="alert(2)"><style>body { display: none }</style>

![pixel](/pixel.png) [run](javascript:alert(3)) [in](/logout/) [fine](https://example.com/)

```"><svg onload=alert(4)>
</code></pre><iframe src=/></iframe>
```

| a |
| -: |
| <form id=dock> |
"""


async def test_a_new_session_streams_markdown_and_highlights_code(page, model, workspace):
    go_on = asyncio.Event()
    begun = "# Plan 🙂\n\nOne **bold** step.\n\n- a\n- b\n\n```python\ndef first(): ..."

    @model.role
    async def writer(turn):
        return Reply(begun + "\n```\n\nThe end.".ljust(len(begun)), chunks=2, pause=go_on.wait)

    await page.goto("/")
    await page.get_by_label("Workspace").select_option("folder")
    await page.get_by_label("Path on the server").fill(str(workspace))
    await page.get_by_label("Token budget").fill("5000")
    await page.get_by_label("Task").fill("[[writer]] Plan it.")
    await page.keyboard.press("Enter")
    await expect(page.locator(".draft strong")).to_have_text("bold")
    await expect(page.locator(".draft pre .k")).to_have_text("def")
    await page.reload()  # one who comes in mid-reply gets the reply so far
    await expect(page.locator(".draft h1")).to_have_text("Plan 🙂")
    go_on.set()
    await reaches(page, "Completed")
    await expect(page.locator("#pane h1")).to_have_count(1)
    await expect(page.locator("#log")).to_contain_text("The end.")
    await expect(page.locator("#heading .usage")).to_have_text("110 tokens · 0 cached · cost unknown")
    await expect(page.locator("#session-menu")).to_contain_text(f"{workspace} Token budget5,000")
    await assert_as_if_loaded(page)


async def test_a_draft_that_arrives_in_many_pieces_looks_like_the_saved_reply(page, api, model):
    text = "Intro 😀😀\n\n1. one\n\n2. two\n\n```\na\n\nb\n```\n\n| x |\n| - |\n| 1 |\n\nDone."
    model.roles["writer"] = lambda turn: asyncio.sleep(0.3, Reply(text, chunks=30, chunk_delay=0.05))
    await page.route(
        "**/sessions/*/", lambda route: route.abort() if route.request.post_data else route.fallback()
    )
    session = await watch(page, api, "[[writer]]")
    await api.ended(session)
    tags = "prose => [...prose.querySelectorAll(':not(div)')].map(e => e.tagName + e.textContent)"
    await expect(page.locator(".draft")).to_contain_text("Done.")
    streamed = await page.locator(".draft .prose").evaluate(tags)
    await page.reload()
    assert streamed == await page.locator("#log .prose").evaluate(tags)


async def test_hostile_text_stays_text_everywhere(page, api, model):
    go_on, markup = asyncio.Event(), "<img src=x onerror=alert(5)>"

    @model.role
    async def hostile(turn):
        if turn.step:
            return Reply(HOSTILE, pause=go_on.wait)
        calls = (
            call("write_file", path=markup, content=markup),
            call("spawn_subagent", agent_type="worker", task=markup, title=markup),
        )
        return Reply(HOSTILE, list(calls), deltas=[{"reasoning_content": HOSTILE}])

    await watch(page, api, f"{markup} [[hostile]]")
    await expect(page.locator(".draft").last).to_contain_text("<script>alert(1)</script>")
    await expect(page.locator(".card")).to_contain_text(markup)
    for fold in await page.locator("#log summary .verb").all():
        await fold.click()
    await expect(page.locator("#log .output")).to_have_count(2)
    await expect(page.locator(".thought")).to_contain_text("<script>")
    planted = page.locator("main :is(script, img, style, iframe, [onload], [onerror]), #pane form")
    await expect(planted).to_have_count(0)
    assert await page.locator(".prose a[href]").evaluate_all("all => [...new Set(all.map(a => a.href))]") == [
        "https://example.com/"
    ]
    go_on.set()
    await page.get_by_role("link", name="Changes").click()
    await page.locator(".path").click()
    await expect(page.locator(".diff .added")).to_contain_text(markup)
    await expect(page.locator("main img")).to_have_count(0)


async def test_steps_are_folded_and_an_open_one_gets_its_result(page, api, model, workspace):
    waits = "until [ -e go ]; do sleep 0.05; done; echo went; exit 3"
    script(model, "busy", call("read_file", path="absent.txt"), call("shell", command=waits))
    await watch(page, api, "[[busy]]")
    read, run = page.locator(".step", has_text="absent.txt"), page.locator(".step", has_text="until")
    await expect(read.locator("summary")).to_contain_text("Failed")
    await run.locator("summary").press("Enter")
    await expect(run).to_contain_text("No result yet.")
    (workspace / "go").touch()
    await expect(run.locator(".output")).to_contain_text("went")
    await expect(run.locator("summary")).to_contain_text("exit code 3")
    await expect(run.locator("summary")).to_be_focused()
    await expect(read.locator(".body")).to_be_empty()


async def test_the_composer_works_during_a_run_and_stop_stops_it(page, api, model):
    gates = held(model)
    await watch(page, api, "[[held:1]]")
    await expect(page.locator("#working")).to_be_visible()
    await say(page, "Also this.")
    await expect(page.locator(".said").last).to_contain_text("Also this.")
    box = page.get_by_label("Message", exact=True)
    await expect(box).to_have_value("")
    await box.fill("half a thought")
    await button(page, "Stop").click()
    await reaches(page, "Stopped")
    await expect(box).to_have_value("half a thought")
    await page.reload()
    await expect(box).to_have_value("half a thought")
    gates["1"].set()
    await button(page, "Resume").click()
    await reaches(page, "Completed")
    assert "Also this." in last(model, "held").text


async def test_enter_does_not_send_while_composing(page, api, model):
    session = await api.start(None)
    await page.goto(f"/sessions/{session}/")
    box = page.get_by_label("Message", exact=True)
    await box.fill("ni")
    await box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    await box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    await box.press("Shift+Enter")
    await box.press_sequentially("hao")
    await box.press("Enter")
    await reaches(page, "Completed")
    assert [m["content"] for m in await api.items(session, "messages")] == ["ni\nhao", "ok"]


async def test_a_message_whose_answer_is_lost_is_kept_and_arrives_once(page, api, model):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    session = await api.start(None)
    await page.goto(f"/sessions/{session}/")
    await page.route("**/messages", lose_the_answer, times=1)
    await say(page, "Once.")
    await expect(page.locator("#toast")).to_contain_text("did not answer")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Message", exact=True)).to_have_value("")
    assert [m["role"] for m in await api.items(session, "messages")].count("USER") == 1


async def test_a_retrying_provider_and_then_a_failure_are_shown_with_their_causes(page, api, model):
    replies = [
        Reply("Overloaded <b>", status=503, headers={"Retry-After": "2"}),
        Reply("Bad key", status=401),
    ]

    @model.role
    async def flaky(turn):
        return replies.pop(0) if replies else Reply("Fine now.")

    await watch(page, api, "[[flaky]]")
    await expect(page.locator("#retrying")).to_contain_text("Overloaded <b>")
    await reaches(page, "Retrying")
    await expect(page.locator("#failure")).to_contain_text("Bad key")
    await expect(page.locator("#retrying")).to_have_count(0)
    await button(page, "Retry").click()
    await expect(page.locator("#log")).to_contain_text("Fine now.")
    await assert_as_if_loaded(page)


async def test_a_spent_budget_is_retried_with_a_larger_one(page, api, model):
    script(model, "costly", call("glob", pattern="*"))
    session = await watch(page, api, "[[costly]]", token_budget=50)
    await page.get_by_label("Token budget").fill("9000")
    await button(page, "Retry").click()
    await reaches(page, "Completed")
    assert (await api.get(session))["token_budget"] == 9000


async def test_earlier_messages_load_on_demand_and_the_reader_keeps_their_place(page, api, model):
    @model.role
    async def long(turn):
        return use(call("glob", pattern=f"round{turn.step}.*")) if turn.step < 50 else Reply("Finished.")

    session = await api.start("[[long]] The very first.")
    await api.ended(session)
    await page.goto(f"/sessions/{session}/")
    await expect(page.get_by_text("Finished.")).to_be_in_viewport()
    await expect(page.locator(".said")).to_have_count(0)
    await button(page, "Show earlier messages").click()
    await expect(page.locator("#log .step")).to_have_count(50)
    await api.say(session, "More.")
    await expect(page.locator(".said")).to_have_count(2)
    await expect(page.get_by_text("round11.*")).to_be_in_viewport()
    await button(page, "Go to the latest").click()
    await expect(page.locator(".said").last).to_be_in_viewport()


async def test_the_sidebar_is_live_searchable_and_forgets_a_deleted_session(page, api, model):
    gates = held(model)
    await page.goto("/")
    await page.get_by_label("Search sessions").fill("ZEBRA")
    await expect(page.locator("#sessions")).to_contain_text("No session matches.")
    await api.start("Another animal")
    session = await api.start("[[held:1]]", title="A zebra")
    listed = page.locator("#sessions a")
    await expect(listed.get_by_role("img")).to_have_accessible_name("Running")
    gates["1"].set()
    await expect(listed.get_by_role("img")).to_have_accessible_name("Completed")
    other = await page.context.new_page()
    await other.goto(f"/sessions/{session}/")
    await listed.click()
    await button(page, "About this session").click()
    await button(page, "Delete session").click()
    await confirm(page)
    await eventually(lambda: page.url == other.url == f"{api.server.url}/")
    await expect(page.locator("#sessions")).not_to_contain_text("zebra")
