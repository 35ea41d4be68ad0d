import asyncio
import os
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from playwright.async_api import expect

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
# What the page says, less the clocks that tick between two looks.
SAYS = """() => [...document.querySelectorAll("#heading, #pane, #dock, #sessions")].map(part => {
    const copy = part.cloneNode(true);
    copy.querySelectorAll("[data-since], [data-until]").forEach(clock => clock.remove());
    copy.querySelectorAll(".dot[aria-label]").forEach(dot => dot.append(dot.ariaLabel));
    return copy.textContent.replace(/\\s+/g, "");
})"""


async def watch(page, api, prompt, **options):
    """Opens an empty session and only then starts it, so that all that it shows has arrived live."""
    session = await api.start(None, **options)
    await page.goto(f"/sessions/{session}/")
    await api.say(session, prompt)
    return session


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def reaches(page, state):
    await expect(page.locator("#state")).to_have_text(state, timeout=30_000)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def show(page, view):
    await page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()


async def confirm(page):
    await page.locator("#confirm .danger").click()


async def assert_accessible(page, name):
    """Run axe in both themes. With PICTURES set to a folder, save pictures of the page there."""
    await page.evaluate(AXE_SCRIPT)
    for theme in ("dark", "light"):
        await page.emulate_media(color_scheme=theme)
        if folder := os.environ.get("PICTURES"):
            await page.screenshot(path=Path(folder, f"{name}-{page.viewport_size['width']}-{theme}.png"))
        found = await page.evaluate("axe.run({runOnly: ['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa']})")
        faults = [
            (node["html"][:200], node["failureSummary"])
            for rule in found["violations"]
            for node in rule["nodes"]
        ]
        assert not faults, faults


async def assert_as_if_loaded(page):
    fresh = await page.context.new_page()
    await fresh.goto(page.url)
    for _ in range(50):
        live, loaded = await page.evaluate(SAYS), await fresh.evaluate(SAYS)
        if live == loaded:
            break
        await asyncio.sleep(0.1)
    assert live == loaded
    await fresh.close()
