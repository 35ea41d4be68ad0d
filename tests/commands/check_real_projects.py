"""Agents install and test published projects, and mend a web app, at the default level with one approval.

It downloads from the package registries, so it runs only when named:
pytest tests/commands/check_real_projects.py
"""

import base64
import io
import re

from PIL import Image

from tests.commands.support import Puppet
from tests.support.product import eventually
from tests.support.scenarios import edit, put, shell
from tests.support.scripts import call

SOURCE = "pip download -q --no-deps --no-binary {0} {0}=={1} && tar xf {0}-{1}.tar.gz"
APP = {
    "package.json": '{"type": "module", "devDependencies": {"vite": "^6", "playwright-core": "^1.50"}}',
    ".gitignore": "node_modules/\n",
    "index.html": '<button>Add</button><output>0</output><script type="module" src="/app.js"></script>',
    "app.js": """const total = document.querySelector("output");
document.querySelector("button").onclick = () => {
  total.value = total.value + 1;
  document.body.style.background = total.value === "1" ? "lime" : "red";
};
""",
    # It keeps one page open, and clicks each time that the dev server makes the page load again.
    "drive.js": """import { chromium } from "playwright-core";
const page = await (await chromium.launch({ executablePath: process.argv[2] })).newPage();
page.on("load", async () => {
  await page.click("button");
  await page.screenshot({ path: "/tmp/page.png" });
  console.log("total", await page.textContent("output"));
});
await page.goto("http://localhost:3000/");
""",
}


async def allow_registries(agent, first_call):
    """Make the session's first call, and answer its one question."""
    await agent.begin(first_call)
    [approval] = await eventually(lambda: agent.client.items(agent.session, "approvals"))
    await agent.client.post(f"/approvals/{approval['id']}", approve=True, remember=True)
    await agent.client.answer(agent.session, 600)
    assert agent.results[-1].endswith("[exit code 0]"), agent.results[-1]


async def run(agent, command, **more):
    await agent.begin(shell(command, **more))
    await agent.client.answer(agent.session, 600)
    assert str(agent.results[-1]).endswith("[exit code 0]"), agent.results[-1]
    print(f"$ {command}\n{agent.results[-1][-300:]}")
    return agent.results[-1]


async def test_published_projects_are_installed_and_tested_with_pip_uv_and_npm(member, model):
    agent = Puppet(member, model)
    sources = [SOURCE.format("itsdangerous", "2.2.0"), SOURCE.format("markupsafe", "3.0.3")]
    fetch = " && ".join(["python3 -m venv ~/tools", ". ~/tools/bin/activate", "pip install -q uv", *sources])
    await allow_registries(agent, shell(f"{fetch} && npm pack -s minimist@1.2.8", hosts=["registries"]))

    with_pip = "python3 -m venv .venv && .venv/bin/pip install -q . -r requirements/tests.txt"
    await run(agent, with_pip, workdir="itsdangerous-2.2.0")
    assert re.search(r"\d+ passed", await run(agent, ".venv/bin/pytest -q", workdir="itsdangerous-2.2.0"))

    with_uv = "~/tools/bin/uv run -q --no-default-groups --group tests"
    assert re.search(r"\d+ passed", await run(agent, f"{with_uv} pytest -q", workdir="markupsafe-3.0.3"))
    await run(agent, f"rm -r .venv && UV_OFFLINE=1 {with_uv} pytest -q", workdir="markupsafe-3.0.3")

    await run(agent, "tar xf minimist-1.2.8.tgz && cd package && npm install -s")
    assert re.search(r"# pass +\d+", await run(agent, "npx tape 'test/*.js'", workdir="package"))


async def test_a_web_app_is_started_driven_seen_and_mended(api, model, workspace):
    put(workspace, APP)
    agent = Puppet(api, model)

    async def look(browser):
        said = await agent.do(call("process_output", wait_seconds=25, **browser))
        await agent.do(call("read_file", path="/tmp/page.png"))
        picture = re.findall(r"data:image/\w+;base64,([\w+/=]+)", str(agent.turn.messages))[-1]
        red, green, _ = Image.open(io.BytesIO(base64.b64decode(picture))).convert("RGB").getpixel((300, 300))
        return said["output"].strip(), "red" if red > green else "green"

    await allow_registries(agent, shell("npm install -s", hosts=["registries"]))
    server = await agent.do(shell("npx vite --port 3000", background=True))
    await run(agent, "until curl -so /dev/null localhost:3000; do sleep 0.2; done")
    program = "$(command -v chromium || command -v chromium-browser || command -v google-chrome)"
    browser = await agent.do(shell(f"node drive.js {program}", background=True))
    assert await look(browser) == ("total 01", "red")
    await agent.do(edit("total.value + 1", "Number(total.value) + 1", "app.js"))
    assert await look(browser) == ("total 1", "green")
    assert "page reload app.js" in (await agent.do(call("stop_process", **server)))["output"]
    await agent.do(call("stop_process", **browser))
