"""What sandboxed commands reach, through a real server. Every site is the test's own, on loopback."""

import asyncio
import io
import zipfile

from tests.runner.conftest import connect, launch  # noqa: F401
from tests.support.product import Client
from tests.support.scenarios import outputs
from tests.support.scripts import last, script, spawn
from tests.workspace_flows.support import shell, solo
from tests.workspace_flows.test_approvals import asked


async def test_a_command_reaches_the_allowed_host_and_its_own_localhost_only(api, model, site, other_site):
    serve = "python3 -m http.server 3000 -b 127.0.0.1 2>/dev/null &"
    serve += " until curl -sf localhost:3000/note.txt; do sleep .1; done"
    allowed, refused, direct, own = await outputs(
        api,
        model,
        shell(f"curl -sS {site.url}"),
        shell(f"curl -sSf {other_site.url}"),
        shell(f"curl -sS --noproxy '*' {site.url}"),
        shell(f"{serve}; kill $!", timeout_seconds=60),
        allowed_hosts=[site.host],
    )
    assert "reached" in allowed and "reached" not in direct and "alpha" in own
    assert f"Could not reach {other_site.host}" in refused and "Could not reach" not in own
    assert (len(site.requests), other_site.requests) == (1, [])


async def test_hosts_approved_for_one_call_serve_no_other(api, model, site):
    curl = f"curl -sS --noproxy '' {site.url}"
    session = await solo(api, model, shell(curl, hosts=[site.host]), shell(curl))
    await api.post(f"/approvals/{(await asked(api, session))['id']}", approve=True)
    await api.answer(session)
    first, second = last(model, "solo").results("shell")
    assert "reached" in first and f"Could not reach {site.host}" in second
    assert len(site.requests) == 1


async def test_a_runner_has_the_same_proxy(member, model, site, other_site, connect):  # noqa: F811
    connect()
    calls = shell(f"curl -sS {site.url}"), shell(f"curl -sS {other_site.url}")
    allowed, refused = await outputs(member, model, *calls, execution_mode="LOCAL", allowed_hosts=[site.host])
    assert "reached" in allowed and f"Could not reach {other_site.host}" in refused


async def test_run_does_not_exit_with_0_after_a_refused_host_broke_a_command(alone, model, workspace, site):
    script(model, "ci", shell(f"curl -sSf --noproxy '' {site.url}"))
    done = await alone.server.command("run", "[[ci]]", "--workspace", str(workspace))
    assert done.returncode == 3 and f"--allow-host '{site.host}'" in done.stderr


def serve_wheel(site):
    """Make the site a Python registry that holds one package, `tiny`."""
    files = {
        "tiny.py": "ANSWER = 42",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    site.serve("/tiny-1-py3-none-any.whl", body=wheel.getvalue())
    site.serve("/simple/tiny/", text='<a href="/tiny-1-py3-none-any.whl">tiny</a>', content_type="text/html")


async def test_one_approval_lets_a_member_install_from_the_machines_private_registry(alone, model, site):
    serve_wheel(site)
    server = alone.server
    server.env["UV_DEFAULT_INDEX"] = f"{site.url}/simple"
    token, _ = await asyncio.gather(server.token("bo"), server.start())
    member = Client(server, token)
    install = "uv pip install --no-config --target {0} tiny && cat {0}/tiny.py"
    script(model, "child", shell(install.format("two"), hosts=["registries"]))
    try:
        session = await solo(
            member, model, shell(install.format("one"), hosts=["registries"]), spawn("child")
        )
        await member.post(f"/approvals/{(await asked(member, session))['id']}", approve=True, remember=True)
        await member.answer(session, 90)
    finally:
        await member.close()
    assert all("ANSWER = 42" in last(model, role).results("shell")[0] for role in ("solo", "child"))
