"""The OpenAPI spec, its page, and the manual's page."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, script, spawn, use

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "api.md").read_text()
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    "unsupported_method"
)


async def run(*command, **options):
    options |= {"capture_output": True, "text": True, "timeout": 200}
    done = await asyncio.to_thread(subprocess.run, command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
async def spec(member):
    return await member.call("GET", "/openapi.json")


@pytest.mark.rewrites_history  # forks share their marker
async def test_generated_requests_get_only_answers_that_the_spec_describes(member, model, server, tmp_path):
    """As an ordinary user, who can name no folder on the server. The session has rows in every list."""

    @model.role
    async def busy(turn):
        return Reply("Done.") if turn.step else use(spawn("writer"))

    script(model, "writer", *(call("write_file", path=name, content="x") for name in "ab"))
    session = await member.start("[[busy]]", permission_level="ASK")
    await member.post(f"/sessions/{session}/side-tasks", content="beside")
    [approval] = await eventually(lambda: member.items(session, "approvals"), 60)
    await member.post(f"/approvals/{approval['id']}", approve=True)
    await eventually(lambda: member.items(session, "file-changes"), 60)
    (tmp_path / "schemathesis.toml").write_text(f"""
        parameters = {{ "path.session_id" = {session}, "path.approval_id" = {approval["id"]} }}
        [[operations]]
        include-method = "DELETE"
        parameters = {{ "path.session_id" = {await member.start("doomed")} }}
    """)
    options = f"--checks {CHECKS} --phases coverage,fuzzing --max-examples 10 --seed 1 --no-color"
    options += " --generation-database none --suppress-health-check all"
    target = (f"{server.url}/api/v1/openapi.json", "--header", f"Authorization: Bearer {member.token}")
    await run("schemathesis", "run", *target, *options.split(), cwd=tmp_path)
    assert "Traceback" not in server.log.read_text()


async def test_the_docs_page_needs_nothing_from_elsewhere(member):
    async with member.http.get("/api/v1/docs") as response:
        page = await response.text()
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert any("swagger-ui-bundle" in asset for asset in assets) and "://" not in page
    for asset in assets:
        async with member.http.get(asset) as response:
            assert response.status == 200


async def test_the_manual_names_every_route_and_field(spec):
    for path, methods in spec["paths"].items():
        for method in methods:
            route = re.sub(r"{\w+}", "{id}", path.removeprefix("/api/v1"))
            assert f"`{method.upper()} {route}`" in re.sub(r"{\w+}", "{id}", MANUAL)
    pages = "".join(page.read_text() for page in DOCS.glob("*.md"))
    for schema in spec["components"]["schemas"].values():
        assert [name for name in schema.get("properties", ()) if not re.search(rf"\b{name}\b", pages)] == []


async def test_the_manuals_client_runs(member, model, server):
    script(model, "greeter", call("shell", command="true", hosts=["example.com"]))

    [client] = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    assert len(client.splitlines()) <= 25
    variables = os.environ | {"RETINUE_URL": server.url, "RETINUE_TOKEN": member.token}
    said = await run(sys.executable, "-c", client, "[[greeter]]", env=variables, input="n\n")
    first, *_, question, result, answer, last = said.splitlines()
    assert (first, answer, last) == ("USER [[greeter]]", "ASSISTANT RESULT()", "COMPLETED")
    assert question.startswith("Allow shell") and "denied" in result
