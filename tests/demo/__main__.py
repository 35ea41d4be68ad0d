"""`make demo`: the real server on a sample project, driven by the tests' scripted model."""

import argparse
import asyncio
import contextlib
import math
import os
import signal
import sqlite3
import tempfile
from pathlib import Path

from tests.support.chromium import chromium
from tests.support.product import Client, Server, eventually
from tests.support.scripted_model import ScriptedModel

from . import project, review, script

USER = "demo"


@contextlib.asynccontextmanager
async def demo_server(folder):
    """Yields an admin's client and a sign-in link."""
    model = ScriptedModel()
    script.play(model)
    server = Server(folder, await model.start())
    server.env["RETINUE_MODEL"] = "openai:scripted-demo"
    client = Client(server, await server.token(USER, admin=True), project.create(folder / "checkout"))
    try:
        await server.start()
        yield client, (await server.command("link", USER)).stdout.split()[-1]
    finally:
        await client.http.close()
        await server.crash()
        await model.stop()


async def show(client, session, link):
    print("This is Retinue with a scripted model: its replies are canned, and all else is real.")
    print(f"Open this link, and the run begins. Ctrl-C ends the demo.\n\n  {link}\n", flush=True)
    await eventually(lambda: has_signed_in(client.server), math.inf)
    await begin(client, session)
    await asyncio.Event().wait()


async def begin(client, session):
    """Start a workflow in a session of its own, which is returned, and then the run that the link opens."""
    reviewing = await client.start(review.PROMPT, title="Scripted workflow: a review")
    await client.say(session, script.PROMPT)
    return reviewing


def has_signed_in(server):
    with contextlib.closing(sqlite3.connect(server.home / "retinue.sqlite3")) as database:
        return database.execute("SELECT 1 FROM auth_user WHERE last_login IS NOT NULL").fetchone()


async def photograph(client, session, link, picture):
    async with chromium() as browser:
        page = await browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
        await page.goto(link)
        reviewing = await begin(client, session)
        await page.locator(".card").nth(1).wait_for(timeout=90_000)
        await page.screenshot(path=picture, animations="disabled")
        answer = await client.answer(reviewing, 90)
        assert answer == review.SUMMARY, answer


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--screenshot", type=Path, help="save a picture of the run here, and end")
    picture = parser.parse_args().screenshot
    for name in [name for name in os.environ if name.startswith(("RETINUE_", "OPENAI_", "ANTHROPIC_"))]:
        del os.environ[name]  # the demo must not reach anyone's own data or model
    for ending in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, asyncio.current_task().cancel)
    with tempfile.TemporaryDirectory(prefix="retinue-demo-") as folder:
        async with demo_server(Path(folder)) as (client, link):
            session = await client.start(None, title="Scripted demo: fix the checkout tests")
            link = f"{link}?next=/sessions/{session}/"
            await (photograph(client, session, link, picture) if picture else show(client, session, link))


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(main())
