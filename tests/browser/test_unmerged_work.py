import asyncio

from playwright.async_api import expect

from tests.support.scenarios import commit_all, edit, put
from tests.support.scripted_model import Reply
from tests.support.scripts import lead, spawn, use

from .support import button, confirm, reaches, watch


async def test_a_conflict_is_seen_downloaded_and_merged_or_dropped(page, api, model, workspace):
    commit_all(workspace)

    @model.role
    async def child(turn):
        if not turn.step:
            return use(edit("alpha", f"<b>{turn.arg}</b>"))
        while len(model.turns_of("child")) < 4:
            await asyncio.sleep(0.01)
        put(workspace, {"note.txt": "user\nbeta\ngamma\n"})
        return Reply("RESULT()")

    lead(model, *(spawn(f"child:{name}", title=name, isolation="worktree") for name in ("One", "Two")))
    await api.answer(await watch(page, api, "[[lead]]"))
    await reaches(page, "Completed")
    for place in (".card", "#strip a"):
        await expect(page.locator(place, has_text="Conflict")).to_have_count(2)
    await expect(page.locator(".card", has_text="Completed")).to_have_count(0)

    await page.locator("#strip a", has_text="One").click()
    notice = page.locator("#unmerged")
    await expect(notice).to_contain_text("<b>One</b>")
    async with page.expect_download() as download:
        await notice.get_by_text("Download patch").click()
    assert "+<b>One</b>" in (await (await download.value).path()).read_text()
    await button(notice, "Drop").click()
    await confirm(page)
    await expect(page.locator("#state")).to_contain_text("Dropped")

    await page.locator(".tab", has_text="Two").click()
    await button(notice, "Merge with markers").click()
    await confirm(page)
    await expect(notice).to_have_count(0)
    assert "user\n=======\n<b>Two</b>\n" in (workspace / "note.txt").read_text()
