import asyncio

from playwright.async_api import expect

from tests.support.product import Client
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, lead, spawn

from .support import assert_accessible, button, confirm, reaches, watch

PASSWORD = "correct horse battery"
OVERFLOWS = """() => [...document.querySelectorAll("html, main, #pane, #dock, #heading")]
    .filter(part => part.scrollWidth > part.clientWidth).map(part => part.id || part.tagName)"""


async def test_a_first_run_leads_from_the_link_through_set_up_to_an_answer(browse, alone, model):
    server, key = alone.server, "sk-typed-into-the-page"
    del server.env["RETINUE_MODEL"]
    await server.start()
    page = await browse(server, None)
    await page.goto((await server.command("link", "ada")).stdout.split()[-1])
    await expect(page).to_have_url("/setup/")
    await page.get_by_label("Custom URL").check()
    await page.get_by_role("textbox", name="Base URL").fill(model.url)
    await page.get_by_label("API key").fill(key)
    await button(page, "List models").click()
    await expect(page.locator("#model-names option")).to_have_text(["scripted", "scripted-small"])
    await page.locator("[name=name]").fill("scripted")
    await expect(page.locator("[data-outcome]")).to_be_empty()
    model.roles[""] = lambda turn: asyncio.sleep(0, Reply("Unknown model", status=404))
    await button(page, "Test connection").click()
    await expect(page.locator("[data-outcome]")).to_contain_text("Unknown model")
    model.roles.clear()
    await button(page, "Test connection").click()
    await expect(page.locator("[data-outcome]")).to_have_text("The model answered.")
    await button(page, "Save").click()
    await page.get_by_label("Task").fill("Hello")
    await button(page, "Start").click()
    await reaches(page, "Completed")
    await page.goto("/setup/")
    assert key not in await page.content()


async def test_a_password_is_set_and_signing_out_closes_other_tabs(browse, server, model):
    page = await browse(server, "cy")
    await page.goto("/password/")
    for box in await page.locator("[type=password]").all():
        await box.fill(PASSWORD)
    await button(page, "Save password").click()
    await expect(page.get_by_text("Your password is saved")).to_be_visible()
    other = await page.context.new_page()
    await other.goto("/tokens/")
    await button(page, "Account: cy").click()
    await button(page, "Sign out").click()
    await expect(other).to_have_url("/login/?next=/tokens/")
    await other.get_by_label("Username").fill("cy")
    await other.get_by_label("Password").fill(PASSWORD)
    await other.keyboard.press("Enter")
    await expect(other).to_have_url("/tokens/")


async def test_a_token_is_shown_once_and_can_be_revoked(members_page, server):
    page = members_page
    await page.goto("/tokens/")
    await page.get_by_label("Token name").fill("Laptop")
    await button(page, "Create token").click()
    client = Client(server, await page.locator("#new-token code").inner_text())
    assert await client.status("GET", "/sessions") == 200
    await button(page, "Copy").click()
    await expect(page.locator("#toast")).to_have_text("Copied")
    await page.reload()
    assert client.token not in await page.content()
    await button(page.locator("li", has_text="Laptop"), "Revoke").click()
    await confirm(page)
    await expect(page.locator("#tokens")).not_to_contain_text("Laptop")
    assert await client.status("GET", "/sessions") == 401
    await client.close()


async def test_the_theme_and_the_language_are_kept(page, api, model):
    await watch(page, api, "Hello")
    await button(page, "Account: ada").click()
    await button(page, "Dark").click()
    await button(page, "简体中文").click()
    await reaches(page, "已完成")
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")
    await expect(page.locator("html")).to_have_attribute("lang", "zh-hans")


async def test_every_page_fits_a_phone_and_is_accessible(browse, server, api, model):
    page = await browse(server, "ada", viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
    held(model)
    wide = "w" * 200
    lead(
        model,
        call("write_file", path=wide, content=wide),
        *(spawn(f"held:{n}", title=wide) for n in range(3)),
    )
    await api.parked(session := await api.start(f"[[lead]] {wide}"))
    views = (f"/sessions/{session}/{view}" for view in ("", "changes/", "timeline/"))
    for path in (*views, "/login/", "/", "/setup/", "/password/", "/tokens/", "/git-tokens/", "/webhook/"):
        await page.goto(path)
        assert await page.evaluate(OVERFLOWS) == [], path
        await assert_accessible(page, f"page{path.replace('/', '-')}")
    await expect(page.locator("#sidebar")).to_be_hidden()
    await button(page, "Sessions").tap()
    await page.locator(f"#listed-{session}").tap()
    await expect(page.locator("#waiting")).to_be_in_viewport()


async def test_the_api_reference_works_under_its_policy(page):
    await page.goto("/api/v1/docs")
    await expect(page.get_by_text("Create Session").first).to_be_visible()
