"""Stored models, and the secrets in them. Nothing here connects to one."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry

from sessions_app.models import ModelConfig, Session
from sessions_app.resources import catalog

MODELS = "sessions_app/modelconfig/"
KEY = "sk-never-to-be-seen"
MODEL = {"alias": "fast", "provider": "openai", "name": "small", "base_url": "https://one.example/v1"}


def all_that_is_shown(operator, path, row):
    pages = [path, *(f"{path}{row.pk}/{page}/" for page in ("change", "history", "delete"))]
    return "".join(operator.get(page).text for page in pages) + str(list(LogEntry.objects.values()))


@pytest.fixture
def edit(operator):
    operator.post(f"{MODELS}add/", **MODEL, api_key=f" {KEY} ")
    return lambda **fields: operator.post(f"{MODELS}{ModelConfig.objects.get().pk}/change/", **MODEL | fields)


def test_a_key_is_encrypted_kept_and_never_shown(operator, edit):
    edit(name="large", alias="renamed")
    row = ModelConfig.objects.get()
    assert (catalog.endpoint_for("fast").name, catalog.endpoint_for("fast").api_key) == ("large", KEY)
    shown = all_that_is_shown(operator, MODELS, row) + edit(name="", api_key=KEY).text
    assert KEY not in shown + row.sealed
    assert row.sealed not in shown
    assert "Enter the key again" in shown


@pytest.mark.parametrize(
    "move", [{"base_url": "https://two.example"}, {"base_url": ""}, {"provider": "anthropic"}]
)
def test_a_stored_key_does_not_follow_its_model_elsewhere(edit, move):
    assert "The stored key is for the old address" in edit(**move).text
    assert ModelConfig.objects.filter(**MODEL).exists()
    edit(**move, api_key="sk-other")
    assert ModelConfig.objects.get(**move).secret == "sk-other"
    edit(remove_key="on")
    assert ModelConfig.objects.get(**MODEL).secret == ""


def test_credentials_in_an_address_are_hidden_and_kept(operator, edit):
    url = "https://{0}@one.example/v1?api-version=2&api-key={0}"
    edit(base_url=url.format(KEY), remove_key="on")
    assert KEY not in all_that_is_shown(operator, MODELS, ModelConfig.objects.get())
    assert "Write out the part" in edit(base_url=url.format("***").replace("one", "two")).text
    edit(base_url=url.format("***"), name="large")
    assert ModelConfig.objects.get(name="large").base_url == url.format(KEY)


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"base_url": "one.example/v1"}, "not a valid address"),
        ({"api_key": "sk-…"}, "no key has"),
        ({"context_window": 0}, "above 0"),
        ({"format": "messages"}, "needs the provider Anthropic"),
        ({"headers": "no colon"}, "Name: value"),
        ({"headers": "A: 1\na: 2"}, "each header once"),
        ({"headers": "Bad name: 1"}, "Extra header 1"),
        ({"headers": "Content-Length: 1"}, "set by Retinue"),
        ({"body_fields": "{"}, "not valid JSON"),
        ({"body_fields": "[]"}, "JSON object"),
        ({"body_fields": '{"store": true}'}, "sets store itself"),
        ({"input_price": 1}, "Give both"),
        ({"input_price": -1, "output_price": 1}, "0 or more"),
    ],
)
def test_bad_models_are_refused(operator, fields, why):
    assert why in operator.post(f"{MODELS}add/", **MODEL | fields).text
    assert not ModelConfig.objects.exists()


def test_a_models_own_settings_reach_its_endpoint_and_its_headers_stay_secret(operator, edit):
    settings = {"format": "responses", "effort": "low", "text_only": "on", "body_fields": '{"top_p": 0.5}'}
    settings |= {"input_price": 2, "output_price": 10}
    edit(**settings, headers=f"X-Key: {KEY}\r\n\r\nX-Url: https://a.example\r\n")
    edit(**settings)
    endpoint = catalog.endpoint_for("fast")
    assert (endpoint.format, endpoint.effort, endpoint.sees_pictures) == ("responses", "low", False)
    assert (endpoint.extra_body, endpoint.prices) == ({"top_p": 0.5}, (2, 10, None, None))
    assert endpoint.extra_headers == (("X-Key", KEY), ("X-Url", "https://a.example"))
    shown = all_that_is_shown(operator, MODELS, ModelConfig.objects.get())
    assert "top_p" in shown
    assert KEY not in shown + edit(name="", headers=f"X-Key: {KEY}").text + str(
        ModelConfig.objects.values()[0]
    )
    assert "headers is for the old address" in edit(base_url="https://two.example", api_key="sk-2").text
    edit(remove_headers="on")
    assert catalog.endpoint_for("fast").extra_headers == ()


@pytest.mark.parametrize(
    ("model", "url", "format"),
    [
        ("openai:m", "", "responses"),
        ("openai:m", "http://localhost:1/v1", "chat"),
        ("openai-chat:m", "", "chat"),
        ("openai-responses:m", "http://localhost:1/v1", "responses"),
    ],
)
def test_a_prefix_and_an_address_choose_the_format(operator, monkeypatch, model, url, format):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert catalog.endpoint_for(model).format == format


def test_a_second_model_does_not_become_the_default_unasked(operator):
    for alias in "ab":
        operator.post(f"{MODELS}add/", **MODEL | {"alias": alias})
    assert catalog.default_model() == "a"


def test_an_upgrade_keeps_the_default_and_the_format_that_were_in_effect(operator):
    for alias, url in (("own", ""), ("azure", "https://team.openai.azure.com/openai/v1")):
        ModelConfig.objects.create(alias=alias, provider="openai", name="m", base_url=url)
    import_module("sessions_app.migrations.0003_rows_from_0_1").keep_what_was_in_effect(apps, None)
    assert [catalog.endpoint_for(alias).format for alias in catalog.model_choices()] == ["chat", "responses"]


def test_deleting_a_model_in_use_warns_first(operator, edit):
    page = f"{MODELS}{ModelConfig.objects.get().pk}/delete/"
    assert "is the model of" not in operator.read(page)
    Session.objects.create(user=operator.user, workspace="/srv/project", model="fast", phase="COMPLETED")
    warned = operator.read(page)
    assert "fast is the model of 1 session" in warned and "the default model" in warned


def test_there_is_one_default(operator):
    for alias, default in (("a", "on"), ("b", "on"), ("c", "")):
        operator.post(f"{MODELS}add/", **MODEL | {"alias": alias, "is_default": default})
    assert ModelConfig.objects.get(is_default=True).alias == catalog.default_model() == "b"
    assert operator.read(MODELS).count("DEFAULT") == 1


def test_secrets_under_another_server_key_can_be_entered_again(operator, edit, settings):
    settings.SECRET_KEY = "another" * 8
    operator.client.force_login(operator.user)
    assert "UNREADABLE" in operator.read(MODELS)
    edit(api_key="sk-new")
    assert catalog.endpoint_for("fast").api_key == "sk-new"
