from playwright.async_api import expect

from tests.support.scenarios import by_hand, commit_all, edit, ran, shell

from .support import button, confirm


async def test_work_is_shown_and_then_published(page, api, model, workspace):
    commit_all(workspace)
    bare = workspace.parent / "bare"
    by_hand(f"git init -q --bare {bare}; git remote add origin {bare}; git push -q origin HEAD", workspace)
    early = shell("touch a; git add a; git commit -qm '<b>Early</b>'")
    session = await ran(api, model, early, edit("beta", "<i>better</i>"), title="Improve the note")
    await page.goto(f"/sessions/{session}/publish/")
    await expect(page.locator("#commits")).to_have_text("<b>Early</b>")
    await expect(page.locator("#files")).to_contain_text("<i>better</i>")
    await expect(page.get_by_label("Repository")).to_have_value(str(bare))
    await page.get_by_label("Branch").fill("topic")
    await page.get_by_label("Description").press_sequentially("One\nTwo")
    await button(page, "Commit and push").click()
    await expect(page.locator("#publish [data-outcome]")).to_contain_text("GitHub or Gitea")
    await page.get_by_label("Open a pull request").uncheck()
    await button(page, "Commit and push").click()
    await expect(page.locator("#published")).to_contain_text(" to topic.")
    assert by_hand("git log -1 --format=%B topic", bare) == "Improve the note\n\nOne\nTwo"


async def test_a_git_token_is_saved_unseen_and_removed(members_page):
    page = members_page
    await page.goto("/git-tokens/")
    await page.get_by_role("textbox", name="Host").fill("GitHub.com")
    await page.locator("[name=token]").fill("hunter2")
    await button(page, "Save").click()
    await expect(page.locator("#git-tokens")).to_contain_text("https://github.com")
    assert "hunter2" not in await page.content()
    await button(page, "Remove").click()
    await confirm(page)
    await expect(page.locator("#git-tokens")).to_have_text("You have no tokens.")


async def test_a_webhooks_secret_is_shown_once(page, server):
    await page.goto("/webhook/")
    await page.get_by_label("URL").fill(f"{server.url}/healthz")
    await button(page, "Save").click()
    await expect(page.locator("#webhook-secret")).to_contain_text("whsec_")
    await page.reload()
    assert "whsec_" not in await page.content()
    await button(page, "Remove").click()
    await confirm(page)
    await expect(page.locator("#webhook")).to_have_text("You have no webhook.")
