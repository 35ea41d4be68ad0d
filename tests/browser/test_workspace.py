import os
import shlex
import tarfile
import zipfile

from playwright.async_api import expect

from tests.support.product import kill, tree
from tests.support.scripts import call, last, lead, script, spawn

from .support import assert_accessible, assert_as_if_loaded, button, confirm, reaches, show, watch


def edit(old, new):
    return call("edit_file", path="note.txt", old_string=old, new_string=new)


async def download(page, link):
    async with page.expect_download() as started:
        await page.get_by_role("link", name=link).click()
    return await (await started.value).path()


async def test_a_childs_requests_are_answered_once_from_its_parents_page(page, api, model, workspace):
    script(model, "asker", edit("beta", "BETA"), call("shell", command="touch made \u202e# harmless"))
    lead(model, spawn("asker", title="Asker"))
    await watch(page, api, "[[lead]]", permission_level="ASK")
    other = await page.context.new_page()
    await other.goto(page.url)
    request = page.locator(".approval")
    await expect(request).to_contain_text("Asker")
    await expect(request).to_contain_text("asks before each change")
    await expect(request.locator(".added")).to_contain_text("BETA")
    await expect(page.locator("#sessions [aria-current] .dot")).to_have_accessible_name("Needs approval")
    await button(other, "Approve").click()
    await expect(request).to_contain_text("touch made U+202E# harmless")
    await button(page, "Deny").click()
    await expect(other.locator(".approval")).to_have_count(0)
    await reaches(page, "Completed")
    assert "denied" in last(model, "asker").results("shell")[0]
    assert [path.read_text() for path in workspace.iterdir()] == ["alpha\nBETA\ngamma\n"]


async def test_changes_name_their_authors_and_are_undone_in_parts(page, api, model, workspace):
    script(model, "first", edit("alpha", "ALPHA"), call("shell", command=r"printf '\0\1' > data.bin"))
    script(model, "second", edit("gamma", "GAMMA"), call("write_file", path="新.txt", content="new\n"))
    script(
        model, "lead", *(call("delegate", agent_type="worker", task=f"[[{n}]]") for n in ("first", "second"))
    )
    await watch(page, api, "[[lead]]")
    await show(page, "Changes")
    await expect(page.locator(".path")).to_have_text(["data.bin", "note.txt", "新.txt"])
    await reaches(page, "Completed")
    binary, note, new = await page.locator(".file").all()
    await expect(note).to_contain_text("Changed by 2 agents")
    await expect(note.locator(".counts")).to_have_text("+2 −2")
    await assert_as_if_loaded(page)
    assert "+GAMMA" in (await download(page, "Patch")).read_text()
    await binary.locator(".path").click()
    await expect(binary).to_contain_text("No diff")

    (workspace / "新.txt").write_text("edited since\n")
    await new.get_by_role("button").click()
    await expect(page.locator("#consequences")).to_contain_text("later edit to 新.txt")
    await expect(page.locator("#confirm .danger")).to_be_disabled()
    await button(page, "Cancel").click()
    (workspace / "新.txt").write_text("new\n")
    await new.get_by_role("button").click()
    await confirm(page)
    await expect(page.locator(".path")).to_have_text(["data.bin", "note.txt"])

    await note.locator(".path").click()
    await expect(note.locator(".added td:last-child")).to_have_text(["ALPHA", "GAMMA"])
    await assert_accessible(page, "changes")
    await note.get_by_role("link", name="[[second]]").click()
    await expect(page.locator(".path")).to_have_text(["note.txt"])
    await page.go_back()
    await expect(page.locator(".path")).to_have_text(["data.bin", "note.txt"])
    await page.locator(".path", has_text="note.txt").click()
    await button(page, "Undo this agent").first.click()
    await confirm(page)
    await expect(page.locator(".added td:last-child")).to_have_text(["GAMMA"])
    await button(page, "Undo all").click()
    await confirm(page)
    await expect(page.locator("#changes")).to_contain_text("No files have been changed.")
    assert [path.read_text() for path in workspace.iterdir()] == ["alpha\nbeta\ngamma\n"]


async def test_a_member_brings_code_in_and_takes_it_out(members_page, model, tmp_path):
    page = members_page
    script(model, "editor", edit("old", "new"))
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("note.txt", "old\n")
    await page.goto("/")
    await expect(page.locator("option[value=folder], option[value=FULL]:enabled")).to_have_count(0)
    await page.get_by_label("Task").fill("[[editor]]")
    await page.get_by_label("Workspace").select_option("archive")
    upload = page.locator("input[type=file]")
    await upload.set_input_files({"name": "bad.zip", "mimeType": "application/zip", "buffer": b"junk"})
    await button(page, "Start").click()
    await expect(page.locator("#new-session [role=alert]")).to_contain_text("archive")
    await upload.set_input_files(tmp_path / "code.zip")
    await button(page, "Start").click()
    await reaches(page, "Completed")
    await button(page, "About this session").click()
    with tarfile.open(await download(page, "Download the workspace")) as archive:
        assert [archive.extractfile(each).read() for each in archive if each.isfile()] == [b"new\n"]


async def test_a_local_session_shows_the_command_that_it_waits_for(members_page, member, model, workspace):
    page = members_page
    folder = workspace.rename(workspace.with_name("my project"))
    script(model, "editor", edit("beta", "local"))
    await page.goto("/")
    await page.get_by_label("Runs on").select_option("LOCAL")
    await page.get_by_label("Path on your computer").fill(str(folder))
    await page.get_by_label("Task").fill("[[editor]]")
    await button(page, "Start").click()
    await reaches(page, "Waiting for your computer")
    _, *arguments = shlex.split(await page.locator("#runner code").inner_text())
    (home := folder.with_name("home")).mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "RETINUE_TOKEN": member.token}
    runner = member.server.launch(*arguments, env=env)
    try:
        await reaches(page, "Completed")
        await page.get_by_label("Message", exact=True).press_sequentially("@not")
        await expect(page.get_by_role("option")).to_have_text(["note.txt"])
    finally:
        kill(tree(runner))
    await expect(page.locator("#runner")).to_have_count(0)
    assert "local" in (folder / "note.txt").read_text()


async def test_an_unusable_role_file_is_reported(page, api, model, workspace):
    (roles := workspace / ".claude/agents").mkdir(parents=True)
    (roles / "broken.md").write_text("---\nname: [\n")
    await watch(page, api, "Hello")
    await page.locator("#warnings summary").click()
    await expect(page.locator("#warnings li")).to_contain_text("broken.md")
