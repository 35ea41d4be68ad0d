"""From a git URL to a pull request, with a real Gitea."""

import os
from pathlib import Path

import pytest
from aiohttp import web

from sessions_app.workspace.sandbox.programs import find_program
from tests.support import either_side
from tests.support.gitea import Gitea
from tests.support.scenarios import by_hand, commit_all, edit, put, ran, shell
from tests.support.scripts import call, last

STATE = (
    "cat .git/HEAD; cksum .git/index; git for-each-ref; git count-objects; git --no-optional-locks status -s"
)
runner = either_side.runner
on_either_side = pytest.fixture(
    either_side.api.__wrapped__, params=["server", "runner"], name="on_either_side"
)


@pytest.fixture(scope="module")
async def gitea(tmp_path_factory):
    forge = Gitea(tmp_path_factory.mktemp("gitea"))
    await forge.start()
    yield forge
    forge.stop()


@pytest.fixture
async def project(gitea, api):
    """A repository on Gitea, for which the admin has saved a token."""
    await api.post("/git-tokens", host=gitea.url, token=gitea.token)
    return await gitea.new_repository()


@pytest.fixture
def bare(workspace):
    """A repository on this machine that `workspace` has pushed to."""
    put(workspace, {"long.txt": "".join(f"{n}\n" for n in range(20)), "old.txt": "old\n"})
    commit_all(workspace)
    by_hand("git init -q --bare ../bare; git remote add origin ../bare; git push -q origin HEAD", workspace)
    return workspace.parent / "bare"


async def refusal(client, path, **body):
    async with client.http.post(f"/api/v1{path}", json=body) as response:
        return response.status, (await response.json()).get("detail")


async def test_a_session_goes_from_a_url_to_a_pull_request(api, model, gitea, project, server):
    url, repository = project
    await gitea.call("POST", f"{repository}/branches", new_branch_name="next")
    early = shell("echo 1 > a.txt; git add a.txt; git commit -qm Early; echo 2 > a.txt; git config -l; env")
    write = call("write_file", path="b.txt", content="b\n")
    session = await ran(api, model, early, write, workspace=None, repository=url, branch="next")
    publish, folder = f"/sessions/{session}/publish", Path((await api.get(session))["workspace"])
    by_hand("git remote set-url origin http://127.0.0.1:1/elsewhere", folder)  # as an agent at FULL could
    shown, before = await api.call("GET", publish), by_hand(STATE, folder)
    assert [file["path"] for file in shown["files"]] == ["a.txt", "b.txt"] and shown["commits"] == ["Early"]
    assert shown["files"][0]["diff"] == "@@ -1 +1 @@\n-1\n+2\n"

    wanted = {"branch": "topic", "title": "Add two files", "body": "Why.", "pull_request": True}
    first = await api.post(publish, tree=shown["tree"], **wanted)
    [pull] = await gitea.call("GET", f"{repository}/pulls")
    assert first == {"branch": "topic", "commit": pull["head"]["sha"], "url": pull["html_url"]}
    assert (pull["title"], pull["body"], pull["base"]["ref"]) == ("Add two files", "Why.", "next")
    assert await gitea.call("GET", f"{repository}/raw/a.txt?ref=topic") == "2\n"
    assert by_hand(STATE, folder) == before
    assert await api.post(publish, **wanted) == first

    # More work is added to the same branch and pull request, unless someone else has pushed there.
    other = await ran(api, model, write, workspace=None, repository=url)
    assert (await refusal(api, f"/sessions/{other}/publish", branch="topic"))[0] == 409
    assert (await refusal(api, publish, branch="main"))[0] == 409
    await api.call("POST", f"/sessions/{session}/undo", {"path": "b.txt"})
    assert "changed since it was shown" in (await refusal(api, publish, tree=shown["tree"], **wanted))[1]
    second = await api.post(publish, **wanted)
    commit = await gitea.call("GET", f"{repository}/git/commits/{second['commit']}")
    assert [parent["sha"] for parent in commit["parents"]] == [first["commit"]] and second["url"] == first[
        "url"
    ]
    assert [(file["filename"], file["status"]) for file in commit["files"]] == [("b.txt", "removed")]

    assert gitea.token not in last(model, "agent0").text + str(await api.call("GET", "/git-tokens"))
    assert by_hand(f"grep -rlF {gitea.token} . ../server.log", server.home, check=False) == ""


async def test_a_login_in_the_url_is_used_and_kept_out_of_the_workspace(api, model, gitea, server):
    for token in (await api.call("GET", "/git-tokens"))["items"]:
        assert await api.status("DELETE", f"/git-tokens/{token['id']}") == 204
    url, _ = await gitea.new_repository()
    status, detail = await refusal(api, "/sessions", repository=url)
    assert status == 422 and "save a git token" in detail
    url = url.replace("://", f"://{gitea.user}:{gitea.token}@")
    assert "no-such" in (await refusal(api, "/sessions", repository=url, branch="no-such"))[1]
    session = await ran(api, model, shell("true"), workspace=None, repository=url)
    assert "nothing to publish" in (await refusal(api, f"/sessions/{session}/publish", branch="topic"))[1]
    session = await ran(api, model, shell("touch a"), workspace=None, repository=url)
    assert (await api.post(f"/sessions/{session}/publish", branch="topic", pull_request=True))["url"]
    assert by_hand(f"grep -rlF {gitea.token} .", server.home, check=False) == ""


async def test_large_files_are_uploaded_with_the_branch(api, model, gitea, project, workspace):
    url, repository = project
    program = find_program("git-lfs", package="git-lfs")
    put(workspace, {".gitattributes": "*.bin filter=lfs -text\n"})
    commit_all(workspace)
    by_hand(f"git config filter.lfs.process '{program} filter-process'", workspace)
    work = "echo one > a.bin; git add a.bin; git commit -qm One; echo two > b.bin"
    session = await ran(api, model, shell(work))
    await api.post(f"/sessions/{session}/publish", branch="topic", repository=url, include_uncertain=True)
    for name, content in (("a.bin", "one\n"), ("b.bin", "two\n")):
        assert "oid sha256:" in await gitea.call("GET", f"{repository}/raw/{name}?ref=topic")
        assert await gitea.call("GET", f"{repository}/media/{name}?ref=topic") == content


async def test_only_the_sessions_changes_are_published(on_either_side, model, workspace, bare):
    api = on_either_side
    by_hand(
        "git config core.autocrlf input; sed -i s/^1$/user/ long.txt; touch staged; git add staged", workspace
    )
    put(workspace, {".git/hooks/pre-push": "#!/bin/sh\nexit 1\n"})
    os.chmod(workspace / ".git/hooks/pre-push", 0o755)
    work = shell(
        r"printf 'a\r\n' > 'dos é.txt'; rm old.txt; mkdir old.txt; ln -s x old.txt/l; chmod +x note.txt"
    )
    by_hand("echo .env > .git/info/exclude", workspace)
    secret = call("write_file", path=".env", content="KEY=1\n")
    session = await ran(api, model, work, secret, edit("15\n", "agent\n", "long.txt"))
    by_hand("echo later >> note.txt", workspace)
    publish, before = f"/sessions/{session}/publish", by_hand(STATE, workspace)
    assert "Give the URL" in (await refusal(api, publish, branch="topic"))[1]
    done = await api.post(publish, branch="topic", repository=str(bare))
    assert done == {"branch": "topic", "commit": by_hand("git rev-parse topic", bare), "url": None}
    assert by_hand(
        "git -c core.quotePath=off diff --no-renames --numstat topic~ topic", bare
    ).splitlines() == [
        *("1\t0\tdos é.txt", "1\t1\tlong.txt", "0\t0\tnote.txt", "0\t1\told.txt", "1\t0\told.txt/l")
    ]
    assert by_hand("git fsck --no-dangling; git cat-file -s 'topic:dos é.txt'", bare) == "2"
    assert by_hand(STATE, workspace) == before


async def test_a_change_on_top_of_the_users_uncommitted_one_must_be_asked_for(api, model, workspace, bare):
    by_hand("sed -i s/beta/draft/ note.txt", workspace)
    session = await ran(api, model, edit("draft", "draft, improved"))
    wanted = {"branch": "topic", "repository": str(bare)}
    status, detail = await refusal(api, f"/sessions/{session}/publish", **wanted)
    assert status == 409 and "note.txt" in detail and by_hand("git branch -l topic", bare) == ""
    await api.post(f"/sessions/{session}/publish", include_uncertain=True, **wanted)
    assert "draft, improved" in by_hand("git show topic:note.txt", bare)


async def test_a_member_reaches_nothing_on_the_server(member, model, gitea, bare):
    session = await ran(member, model, shell("git init -q; touch a"))
    by_name = gitea.url.replace("127.0.0.1", "localhost")
    for url in (f"{gitea.url}/una/x", f"{by_name}/una/x", str(bare), f"file://{bare}"):
        assert await member.status("POST", "/sessions", repository=url) == 403
        assert await member.status("POST", f"/sessions/{session}/publish", branch="b", repository=url) == 403


async def test_a_redirect_is_not_followed_and_a_token_goes_to_its_own_origin_only(api, project):
    seen = []

    async def redirect(request):
        seen.append(request.headers.get("Authorization"))
        raise web.HTTPFound(project[0] + request.path_qs.removeprefix("/x"))

    site = web.ServerRunner(web.Server(redirect))
    await site.setup()
    try:
        await web.TCPSite(site, "127.0.0.1", 0).start()
        status, detail = await refusal(
            api, "/sessions", repository=f"http://127.0.0.1:{site.addresses[0][1]}/x"
        )
    finally:
        await site.cleanup()
    assert status == 422 and "302" in detail and seen == [None]
