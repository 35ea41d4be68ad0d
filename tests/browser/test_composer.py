"""Attaching files, naming them with @, and what becomes of typed text."""

import base64
import io
import subprocess
import zipfile

from PIL import Image
from playwright.async_api import expect

from tests.support.scenarios import commit_all
from tests.support.scripted_model import Reply
from tests.support.scripts import last

from .support import assert_accessible, button, reaches

HAND_OVER = """(target, [kind, name, type, data]) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([Uint8Array.from(atob(data), c => c.charCodeAt(0))], name, {type}));
    const how = {bubbles: true, cancelable: true, clipboardData: transfer, dataTransfer: transfer};
    target.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, how) : new DragEvent(kind, how));
}"""


async def hand_over(target, kind, name, media_type, content):
    await target.evaluate(HAND_OVER, [kind, name, media_type, base64.b64encode(content).decode()])


def picture():
    Image.new("RGB", (120, 80), "teal").save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


async def test_files_are_pasted_dropped_and_chosen(members_page, model, tmp_path):
    page = members_page

    @model.role
    async def looker(turn):
        return Reply("Seen.")

    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("note.txt", "old\n")
    await page.goto("/")
    await page.get_by_label("Task").fill("[[looker]] Look.")
    await hand_over(page.get_by_label("Task"), "paste", "shot.png", "image/png", picture())
    await hand_over(page.locator("h1"), "drop", "unwanted.txt", "text/plain", b"no")
    await page.get_by_label("Workspace").select_option("archive")
    await page.locator("input[type=file]").set_input_files(tmp_path / "code.zip")
    await page.get_by_label("Effort").select_option("low")
    await page.get_by_label("Allowed hosts").fill("example.com registries")
    await expect(page.locator(".attached canvas")).to_be_visible()
    await assert_accessible(page, "home")
    await button(page, "Remove: unwanted.txt").click()
    await button(page, "Start").click()
    await reaches(page, "Completed")
    await expect(page.locator(".attachments img")).to_have_js_property("naturalWidth", 120)
    assert last(model, "looker").sent["reasoning_effort"] == "low"

    async with page.expect_file_chooser() as chooser:
        await button(page, "Attach pictures or files").click()
    await (await chooser.value).set_files({"name": "a.bin", "mimeType": "", "buffer": b"\xff\xfe\xfa"})
    await button(page, "Send").click()
    await expect(page.locator("#toast")).to_contain_text("a.bin is neither")
    await button(page, "Remove: a.bin").click()
    await hand_over(page.locator("#pane"), "drop", "日志.txt", "text/plain", "第一行".encode())
    await assert_accessible(page, "attached")
    await page.keyboard.press("Enter")  # with no text
    await expect(page.locator("#log .prose")).to_have_count(2)
    await reaches(page, "Completed")
    await expect(page.locator(".attached li")).to_have_count(0)
    assert "第一行" in last(model, "looker").text

    await button(page, "Rewind to here").first.click()
    await page.locator("#confirm .danger").click()
    await expect(page.locator(".attached li")).to_have_text(["shot.png"])


async def test_an_at_sign_completes_the_name_of_a_file(page, api, model, workspace):
    for name in ("docs/my parser.md", "src/parser.py", "build/parser.o"):
        (workspace / name).parent.mkdir()
        (workspace / name).touch()
    (workspace / ".gitignore").write_text("build/\n")
    session = await api.start(None)
    await page.goto(f"/sessions/{session}/")
    box = page.get_by_label("Message", exact=True)
    await box.press_sequentially("Read @PARS")
    await expect(page.get_by_role("option")).to_have_text(["src/parser.py", "docs/my parser.md"])
    await assert_accessible(page, "mention")
    await box.press("Enter")
    await box.press_sequentially("和@my")
    await page.get_by_role("option", name="docs/my parser.md").click()
    await expect(box).to_have_value('Read @src/parser.py 和@"docs/my parser.md" ')
    assert await api.items(session, "messages") == []


async def test_a_start_whose_answer_is_lost_makes_one_session(members_page, member, model):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    page = members_page
    await page.goto("/")
    await page.route("**/api/v1/sessions", lose_the_answer, times=2)
    await page.get_by_label("Task").fill("Only once, please.")
    for _ in range(2):
        await page.get_by_label("Task").press("Enter")
        await expect(page.locator("#new-session [role=alert]")).to_contain_text("did not answer")
        await page.reload()
    await page.get_by_label("Task").press("Enter")
    await reaches(page, "Completed")
    titles = [each["title"] for each in (await member.call("GET", "/sessions?limit=1000"))["items"]]
    assert titles.count("Only once, please.") == 1


async def test_the_next_user_of_a_tab_sees_nothing_that_was_typed(members_page, page):
    await members_page.goto("/")
    await members_page.get_by_label("Task").fill("Private plans")
    await members_page.get_by_label("Search sessions").fill("private")
    await members_page.context.clear_cookies()  # signed out from elsewhere, as by a change of password
    await members_page.reload()
    await members_page.context.add_cookies(await page.context.cookies())
    await members_page.goto("/")
    await expect(button(members_page, "Account: ada")).to_be_visible()
    await expect(members_page.get_by_label("Task")).to_have_value("")
    await expect(members_page.get_by_label("Search sessions")).to_have_value("")
    assert "rivate" not in await members_page.evaluate("JSON.stringify(sessionStorage)")


async def test_a_session_starts_from_a_branch_of_a_repository(page, model, workspace):
    commit_all(workspace)
    subprocess.run(["git", "branch", "topic"], cwd=workspace, check=True)
    await page.goto("/")
    await page.get_by_label("Task").fill("Look around.")
    await page.get_by_label("Workspace").select_option("repository")
    await page.get_by_role("textbox", name="Repository").fill(workspace.as_uri())
    await page.get_by_label("Branch").fill("topic")
    await button(page, "Start").click()
    await reaches(page, "Completed")
    await page.get_by_label("Message", exact=True).press_sequentially("@not")
    await expect(page.get_by_role("option")).to_have_text(["note.txt"])
