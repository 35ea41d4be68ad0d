import asyncio

from playwright.async_api import expect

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
