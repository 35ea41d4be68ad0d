"""Live output and background processes on a session's page."""

from playwright.async_api import expect

from tests.browser.support import reaches, watch
from tests.support.scenarios import shell
from tests.support.scripts import script


async def test_output_is_shown_as_it_comes_and_a_process_can_be_stopped(page, api, model, workspace):
    tests = r"printf '<b>one</b>\n10%%\r90%%'; until [ -e go ]; do sleep 0.05; done"
    script(model, "runner", shell("echo Listening on 3000; sleep 600", background=True), shell(tests))
    await watch(page, api, "[[runner]]")
    await expect(page.locator("#activity .live")).to_have_text("<b>one</b>\n90%")
    await page.reload()
    await expect(page.locator("#activity .live")).to_have_text("<b>one</b>\n90%")
    await page.locator("#processes summary", has_text="1 background process").click()
    await expect(page.locator("#processes .live")).to_have_text("Listening on 3000")
    (workspace / "go").touch()
    await reaches(page, "Completed")
    await expect(page.locator("#activity .live")).to_have_count(0)
    await page.locator("#processes").get_by_role("button", name="Stop").click()
    await expect(page.locator("#processes")).to_have_count(0)
