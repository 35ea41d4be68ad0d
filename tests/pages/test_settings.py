import asyncio

import pytest
from asgiref.sync import sync_to_async
from django.contrib.auth.models import User

from sessions_app.actions.accounts import issue_token
from sessions_app.models import ApiToken, ModelConfig
from sessions_app.resources import catalog
from tests.support.scripted_model import Reply, ScriptedModel


def test_only_an_admin_sets_a_model_up(client, bo):
    assert "Ask an admin" in client.get("/").text
    assert client.get("/setup/").status_code == 403
    assert client.post("/setup/", {"service": "ollama", "name": "m"}).status_code == 403


@pytest.fixture
async def gateway():
    model = ScriptedModel()
    await model.start()
    yield model
    await model.stop()


@pytest.fixture
def set_up(transactional_db, admin_client, gateway):
    """Posts the form from another thread, while this one's loop serves the model."""

    async def post(**fields):
        form = {"service": "compatible", "base_url": gateway.url} | fields
        return (await sync_to_async(admin_client.post)("/setup/", form)).json()

    return post


async def test_a_model_is_saved_only_once_it_has_called_one_of_the_real_tools(set_up, gateway):
    gateway.roles[""] = lambda turn: asyncio.sleep(0, Reply("I would rather talk."))
    assert "did not call a tool" in (await set_up(name="small"))["detail"]
    assert {"shell", "wait_subagents"} <= gateway.turns[0].tools
    gateway.roles.clear()
    assert await set_up(name="small", test="1") == {"detail": "The model answered."}
    assert not await ModelConfig.objects.aexists()
    for name in ("small", "large"):
        assert await set_up(name=name) == {"location": "/"}
    assert await sync_to_async(catalog.model_choices)() == ["large", "small"]


async def test_a_blank_key_keeps_the_one_that_is_stored_for_that_address(set_up, gateway):
    for name, key in (("a", "sk-first"), ("a", " sk-second\n"), ("a", ""), ("b", "")):
        await set_up(name=name, api_key=key)
    assert [config.secret async for config in ModelConfig.objects.all()] == ["sk-second"] * 2
    assert "sk-second" not in str([row async for row in ModelConfig.objects.values()])
    await ModelConfig.objects.aupdate(base_url="https://elsewhere.example/v1", sealed_headers="theirs")
    await set_up(name="a")
    moved = await ModelConfig.objects.aget(alias="a")
    assert (moved.base_url, moved.secret, moved.extra_headers) == (gateway.url, "", {})


async def test_the_providers_models_are_listed(set_up, gateway):
    assert (await set_up(list="1"))["choices"] == ["scripted", "scripted-small"]
    assert "404" in (await set_up(list="1", base_url=f"{gateway.url}/wrong"))["detail"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"service": "openai"}, "needs an API key"),
        ({"service": "ollama", "name": " "}, "Name the model"),
        *(
            ({"service": "compatible", "base_url": url}, "must look like")
            for url in ("", "localhost:8080", "http://[", "http://me:secret@host/v1")
        ),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(admin_client, fields, cause):
    assert cause in admin_client.post("/setup/", {"name": "m"} | fields).json()["detail"]
    assert not ModelConfig.objects.exists()


def test_anothers_token_is_neither_listed_nor_revoked(client, bo):
    issue_token(User.objects.create(username="ada"), "Ada's laptop")
    assert "laptop" not in client.post(f"/tokens/{ApiToken.objects.get().pk}/revoke/").text
    assert ApiToken.objects.exists()


@pytest.mark.parametrize("path", ["/login/", "/setup/", "/absent/", "/admin/", "/api/v1/docs"])
def test_no_page_may_fetch_from_elsewhere(admin_client, path):
    policy = admin_client.get(path)["Content-Security-Policy"]
    assert policy.startswith("default-src 'self';") and "http" not in policy and "*" not in policy
    assert ("unsafe" in policy) == path.startswith(("/admin/", "/api/"))
