"""Approvals and plans on a session's page."""

from playwright.async_api import expect

from tests.browser.support import assert_as_if_loaded, button, reaches, say, watch
from tests.support.scripts import call, last, script
from tests.workspace_flows.support import shell, write


async def test_a_prefix_is_remembered_and_a_typed_message_denies(page, api, model, workspace):
    steps = [{"text": "<b>Make</b> files", "status": "in_progress"}, {"text": "Tidy", "status": "pending"}]
    script(model, "asker", call("update_plan", steps=steps), *map(shell, ["touch a", "touch b", "rm a"]))
    await watch(page, api, "[[asker]]", permission_level="ASK")
    await expect(page.locator(".approval")).to_contain_text("commands that start with “touch”")
    await expect(page.locator("#plan summary")).to_have_text("Plan0/2 <b>Make</b> files")
    await button(page, "Allow for this session").click()
    await expect(page.locator(".approval")).to_contain_text("rm a")
    await say(page, "Keep that file")
    await reaches(page, "Completed")
    assert "Keep that file" in last(model, "asker").results("shell")[2]
    assert (workspace / "a").exists() and (workspace / "b").exists()
    await expect(page.locator("summary", has_text="rm a")).to_contain_text("Denied")
    await assert_as_if_loaded(page)


async def test_on_a_phone_a_long_diff_leaves_the_buttons_in_view(browse, server, api, model):
    page = await browse(server, "ada")
    script(model, "writer", write("long.txt", "a line\n" * 400))
    await watch(page, api, "[[writer]]", permission_level="ASK")
    for width, height in ((375, 667), (320, 568), (667, 375)):
        await page.set_viewport_size({"width": width, "height": height})
        for name in ("Deny", "Allow for this session", "Approve"):
            await expect(button(page, name)).to_be_in_viewport(ratio=1)
    await button(page, "Approve").click()
    await reaches(page, "Completed")
