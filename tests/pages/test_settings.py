import pytest
from django.contrib.auth.models import User

from sessions_app.actions.accounts import issue_token
from sessions_app.models import ApiToken, ModelConfig
from sessions_app.resources import catalog


def test_only_an_admin_sets_a_model_up(client, bo):
    assert "Ask an admin" in client.get("/").text
    assert client.get("/setup/").status_code == 403
    assert client.post("/setup/", {"service": "ollama", "name": "m"}).status_code == 403


def test_a_saved_model_is_the_default_and_its_key_is_encrypted(admin_client):
    assert admin_client.get("/").url == "/setup/"
    admin_client.post("/setup/", {"service": "ollama", "name": "small"})
    for key in ("sk-first", " sk-second\n"):
        fields = {"service": "openrouter", "name": "v/big", "api_key": key, "base_url": "http://stale/"}
        admin_client.post("/setup/", fields)
    endpoint = catalog.endpoint_for(catalog.default_model())
    assert (endpoint.base_url, endpoint.api_key) == ("https://openrouter.ai/api/v1", "sk-second")
    assert catalog.model_choices() == ["v/big", "small"]
    assert "sk-second" not in f"{list(ModelConfig.objects.values())}{admin_client.get('/setup/').text}"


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
