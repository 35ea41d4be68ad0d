from playwright.async_api import expect

from tests.support.scenarios import commit_all, put, shell
from tests.support.scripts import lead, script, spawn

from .support import button, watch


async def test_held_work_that_fails_its_check_shows_why_and_can_be_merged_anyway(page, api, model, workspace):
    commit_all(workspace)
    script(model, "child", shell("touch left"))
    lead(model, spawn("child", title="One", isolation="worktree", hold=True, check="! cat right"))
    await api.answer(await watch(page, api, "[[lead]]"))
    put(workspace, {"right": "<b>they clash</b>\n"})

    await page.locator("#strip a", has_text="One").click()
    notice = page.locator("#unmerged")
    await expect(notice).to_contain_text("! cat right")
    await notice.get_by_role("button", name="Merge", exact=True).click()
    await expect(notice).to_contain_text("<b>they clash</b>")
    assert not (workspace / "left").exists()
    await button(notice, "Merge without the check").click()
    await expect(notice).to_have_count(0)
    assert (workspace / "left").exists()
