"""web_fetch and allowed hosts, through a real server. Every site is the test's own, on loopback."""

import gzip

import pytest

from sessions_app.common.web_pages import page_as_text
from tests.runner.conftest import connect, launch  # noqa: F401
from tests.support.scenarios import outputs
from tests.support.scripts import call, is_error, last
from tests.workspace_flows.support import request, solo
from tests.workspace_flows.test_approvals import asked


def fetch(url, **more):
    return call("web_fetch", url=url, **more)


def test_html_becomes_markdown_in_its_own_encoding_with_whole_links():
    html = (
        '<head><meta charset="gbk"><title>标题</title><script>secret()</script><h1>你好</h1>'
        '<p>See <a href="../b?x=1">my_page</a><a href="http://[">.</a><pre><code>a  = 1</code></pre>'
    )
    assert page_as_text(html.encode("gbk"), "text/html", None, "https://a.test/docs/a/") == (
        "Title: 标题\n\n# 你好\n\nSee [my_page](https://a.test/docs/b?x=1).\n\n```\na  = 1\n```"
    )
    assert page_as_text(b"<div>" * 3000 + b"deep", "text/html", None, "https://a.test") == "deep"
    assert page_as_text("\ufeff<b>é</b>".encode(), "text/plain", "nonsense", "https://a.test") == "<b>é</b>"


async def test_pages_are_read_in_parts_and_faults_name_their_cause(api, model, site, other_site):
    site.serve("/long", text="a" * 30_000 + "END")
    site.serve("/gone", status=404, text="No such thing")
    site.serve("/picture", body=b"\x89PNG\0\0", content_type="image/png")
    site.serve("/huge", body=gzip.compress(b"a" * (50 << 20)), headers={"Content-Encoding": "gzip"})
    site.redirect("/moved", "/long")
    site.redirect("/loop", "/loop")
    site.redirect("/away", other_site.url)
    site.redirect("/file", "file:///no/such/file")
    paths = ["moved", "gone", "picture", "loop", "away", "file"]
    calls = [fetch(f"{site.url}/{path}") for path in paths]
    calls += [fetch(f"{site.url}/long", offset=30_000), fetch(f"{site.url}/huge", offset=5 << 20), fetch("a")]
    session = await solo(api, model, calls, allowed_hosts=[site.host], permission_level="READ_ONLY")
    await api.answer(session)
    moved, gone, picture, loop, away, file, rest, huge, bad = last(model, "solo").results("web_fetch")
    assert moved.startswith(f"[Redirected to {site.url}/long]") and moved.endswith("use offset=30000.]")
    assert rest == "END" and "Only the first 5 MB" in huge
    assert all(map(is_error, (gone, picture, loop, away, file, bad)))
    assert "404" in gone and "image/png" in picture and "redirected more than" in loop
    assert f"{other_site.host} is not an allowed host" in away and not other_site.requests
    assert "http://" in file and "http://" in bad


async def test_a_host_is_asked_for_each_call_until_it_is_remembered(api, model, site):
    session = await solo(api, model, *(fetch(f"{site.url}/{number}") for number in range(3)))
    for number, remember in enumerate((False, True)):
        approval = await asked(api, session)
        assert (approval["hosts"], approval["cause"], len(site.requests)) == ([site.host], "hosts", number)
        await api.post(f"/approvals/{approval['id']}", approve=True, remember=remember)
    await api.answer(session)
    assert last(model, "solo").results("web_fetch") == ["reached"] * 3
    assert (await api.get(session))["allowed_hosts"] == [site.host]


async def test_at_full_nothing_is_asked(api, model, site, other_site):
    site.redirect("/", other_site.url)
    [page] = await outputs(api, model, fetch(site.url), permission_level="FULL")
    assert page.endswith("reached")


@pytest.mark.parametrize("spelling", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_a_member_cannot_allow_the_servers_loopback(member, model, site, spelling):
    host = f"{spelling}:{site.port}"
    status, body = await request(member, "POST", "/sessions", json={"allowed_hosts": [host]})
    assert status == 403 and "Only an admin" in body["detail"]
    session = await solo(member, model, fetch(f"http://{host}/"))
    approval = await asked(member, session)
    assert await member.status("POST", f"/approvals/{approval['id']}", approve=True, remember=True) == 403
    assert await member.status("PATCH", f"/sessions/{session}", allowed_hosts=[host]) == 403
    await member.post(f"/approvals/{approval['id']}", approve=False)
    await member.answer(session)
    assert not site.requests


async def test_a_bad_entry_is_422(api):
    status, body = await request(api, "POST", "/sessions", json={"allowed_hosts": ["https://a.test/x"]})
    assert status == 422 and "is not a host" in body["detail"]


async def test_adding_a_host_releases_the_calls_that_wait_for_it(api, model, site):
    session = await solo(api, model, fetch(site.url))
    await asked(api, session)
    await api.call("PATCH", f"/sessions/{session}", {"allowed_hosts": [site.host]})
    await api.answer(session)
    assert last(model, "solo").results("web_fetch") == ["reached"]


async def test_a_member_may_allow_their_own_computers_loopback(member, model, site, connect):  # noqa: F811
    connect()
    session = await solo(member, model, fetch(site.url), execution_mode="LOCAL")
    approval = await asked(member, session)
    await member.post(f"/approvals/{approval['id']}", approve=True)
    await member.answer(session)
    assert last(model, "solo").results("web_fetch") == ["reached"]
