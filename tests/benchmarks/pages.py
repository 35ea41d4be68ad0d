"""How long the users' pages take with 1,000 children, at rest and while they all stream.

pytest -s tests/benchmarks/pages.py [--postgres]
"""

import asyncio
import gc
import statistics
import time

from django.contrib.auth.models import User

from sessions_app.pages import markdown
from tests.pages.rows import big_session
from tests.support.chromium import chromium
from tests.support.scripted_model import Reply
from tests.support.scripts import call, lead, spawn

CHILDREN, ROUNDS, REPEATS = 1000, 200, 9
WATCH = """
    globalThis.stalls = [0];
    new PerformanceObserver(list => stalls.push(...list.getEntries().map(task => task.duration)))
        .observe({type: "longtask"});
"""
UPDATES = """() => performance.getEntriesByType("resource")
    .filter(entry => entry.name === location.href).map(entry => entry.duration)"""


def report(name, times):
    print(f"{statistics.median(times):6.0f} {max(times):6.0f}  {name}")


def test_at_rest(transactional_db, client):
    client.force_login(user := User.objects.create(username="ada"))
    main = big_session(user, CHILDREN, ROUNDS, running=CHILDREN // 2)
    url, cards_end = main.get_absolute_url(), main.seq - 3 * ROUNDS
    asks = {
        "conversation": lambda: client.get(url),
        "earlier messages (cards)": lambda: client.get(f"{url}earlier/?before={cards_end}"),
        "a child's tab": lambda: client.get(f"/sessions/{main.pk + 1}/"),
        "changes": lambda: client.get(f"{url}changes/"),
        "timeline": lambda: client.get(f"{url}timeline/"),
        "live update": lambda: client.post(url, {"after": main.seq - 3}, "application/json"),
    }
    client.get(url)
    gc.freeze()  # as the web process does once it has loaded
    print(f"\n{main.messages.count():,} messages, {CHILDREN:,} children: median ms, slowest ms")
    for name, ask in asks.items():
        times, began = [], time.thread_time()
        for _ in range(REPEATS):
            markdown.render.cache_clear()
            started = time.perf_counter()
            assert ask().status_code == 200
            times.append((time.perf_counter() - started) * 1000)
        report(f"{name} ({(time.thread_time() - began) * 1000 / REPEATS:.0f} ms of CPU)", times)


async def test_while_they_stream(api, model):
    @model.role
    async def child(turn):
        calls = [] if turn.step else [call("read_file", path="note.txt")]
        return Reply("word " * 100, calls, chunks=20, chunk_delay=0.2 + int(turn.arg) / 2000)

    lead(model, *(spawn(f"child:{n}") for n in range(CHILDREN)))
    session = await api.start(None)
    async with chromium() as browser:
        page = await browser.new_page(base_url=api.server.url)
        await page.add_init_script(WATCH)
        await page.goto((await api.server.command("link", "ada")).stdout.split()[-1])
        await page.goto(url := f"/sessions/{session}/")
        await api.say(session, "[[lead]]")
        began, loads = time.perf_counter(), []
        while (await api.get(session))["phase"] != "COMPLETED":
            started = time.perf_counter()
            assert (await page.request.get(url)).ok
            loads.append((time.perf_counter() - started) * 1000)
            await asyncio.sleep(1)
        await page.locator("#state", has_text="Completed").wait_for()
        updates, seconds = await page.evaluate(UPDATES), time.perf_counter() - began
        print(f"\n{CHILDREN:,} children streaming for {seconds:.0f} s: median ms, slowest ms")
        report("loading the page", loads)
        report(f"live updates ({len(updates) / seconds:.1f} a second)", updates)
        print(f"The browser's longest task: {max(await page.evaluate('stalls')):.0f} ms (0 if under 50)")
