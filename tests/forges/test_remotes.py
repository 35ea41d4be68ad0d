import subprocess
from dataclasses import replace

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sessions_app.common.errors import Conflict, Rejected
from sessions_app.forges.pull_requests import open_pull_request, pulls_url
from sessions_app.forges.remotes import check_branch, parse_remote
from tests.workspace.support import seeded


@pytest.mark.parametrize(
    "text",
    ["", "project", "--upload-pack=x", "ext::sh -c x", "ssh://-oX/y", "a:-x", "https://", "https://a/b\nc"],
)
def test_what_is_not_a_git_url_is_refused(text):
    with pytest.raises(Rejected) as refused:
        parse_remote(text, is_admin=True)
    assert refused.value.status == 422


@pytest.mark.parametrize(
    ("text", "pulls"),
    [
        ("https://t@GitHub.com/o/p.git/", "https://api.github.com/repos/o/p/pulls"),
        ("https://u:t@code.example:8443/git/o/p", "https://code.example:8443/git/api/v1/repos/o/p/pulls"),
    ],
)
def test_the_address_for_pull_requests(text, pulls):
    remote = parse_remote(text, is_admin=False)
    assert "@" not in remote.url and remote.login.endswith(":t") and pulls_url(remote) == pulls


@seeded(150)
@given(st.lists(st.sampled_from([*"ab/.-@{~ é", ".lock", "HEAD"]), min_size=1, max_size=5).map("".join))
def test_a_branch_that_is_taken_is_one_that_git_takes(name):
    try:
        check_branch(name)
    except Rejected:
        return
    assert subprocess.check_output(["git", "check-ref-format", "--branch", name], text=True) == f"{name}\n"


async def test_a_pull_request_is_asked_for_as_githubs_api_describes():
    asked = []

    async def github(request):
        asked.append((request.path, request.headers["Authorization"], await request.json()))
        if len(asked) == 1:
            return web.json_response({"html_url": "https://github.example/o/p/pull/1"}, status=201)
        errors = [{"resource": "PullRequest", "code": "custom", "message": "It exists."}]
        return web.json_response({"message": "Validation Failed", "errors": errors}, status=422)

    site = web.ServerRunner(web.Server(github))
    await site.setup()
    try:
        await web.TCPSite(site, "127.0.0.1", 0).start()
        remote = parse_remote(f"http://token@127.0.0.1:{site.addresses[0][1]}/o/p", is_admin=True)
        remote, fields = replace(remote, forge="github"), {"head": "h", "base": "b", "title": "T", "body": ""}
        assert await open_pull_request(remote, **fields) == "https://github.example/o/p/pull/1"
        with pytest.raises(Conflict, match=r"422\. Validation Failed It exists\."):
            await open_pull_request(remote, **fields)
    finally:
        await site.cleanup()
    assert asked[0] == ("/api/v3/repos/o/p/pulls", "Bearer token", fields)
