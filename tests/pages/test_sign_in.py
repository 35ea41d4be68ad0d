import pytest
from django.contrib.auth.models import User
from django.test import Client

from sessions_app.actions.accounts import issue_link
from sessions_app.pages import throttle

PASSWORD = "correct horse battery"


@pytest.fixture
def ada(db, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
    return User.objects.create_superuser("ada", password=PASSWORD)


def sign_in(client, password=PASSWORD, name="ada", address="10.0.0.1", **headers):
    fields = {"username": name, "password": password}
    return client.post("/login/", fields, REMOTE_ADDR=address, headers=headers).status_code


def test_a_link_signs_in_once(ada):
    link, first, second = issue_link(ada), Client(), Client()
    assert first.head(link).status_code == 405
    assert first.get(link).url == "/"
    assert first.get("/tokens/").status_code == 200
    assert "already used" in second.get(link).text
    assert second.get("/tokens/").url == "/login/?next=/tokens/"


@pytest.mark.parametrize(("wanted", "reached"), [("/tokens/", "/tokens/"), ("//example.com/", "/")])
def test_a_link_leads_only_to_this_site(ada, client, wanted, reached):
    assert client.get(issue_link(ada), {"next": wanted}).url == reached


def test_guessing_is_stopped_even_with_the_right_password(ada, client):
    assert [sign_in(client, "wrong") for _ in range(6)] == [200] * 5 + [429]
    assert sign_in(client) == 429
    assert sign_in(client, address="10.0.0.2") == 302


def test_signing_in_often_is_not_guessing(ada):
    assert {sign_in(Client()) for _ in range(8)} == {302}


def test_strangers_cannot_lock_out_a_known_browser_or_other_users(ada, client):
    User.objects.create_user("bo", password=PASSWORD)
    client.get(issue_link(ada))
    for n in range(throttle.PER_NAME):
        sign_in(Client(), "wrong", address=f"10.0.1.{n}")
    assert sign_in(Client()) == 429
    assert sign_in(client) == sign_in(Client(), name="bo") == 302


def test_a_browser_known_for_one_user_gives_no_more_guesses_at_another(ada, client):
    for _ in range(5):
        sign_in(Client(), "wrong")
    client.get(issue_link(User.objects.create(username="bo")))
    assert sign_in(client) == 429


def test_one_address_behind_the_proxy_cannot_try_every_name(ada, client, settings, monkeypatch):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    monkeypatch.setattr(throttle, "PER_ADDRESS", 2)
    tries = [sign_in(client, name=f"user{n}", x_forwarded_for=f"1.0.0.{n}, 2.0.0.1") for n in range(3)]
    assert tries == [200, 200, 429]
    assert sign_in(client, x_forwarded_for="2.0.0.2") == 302


def test_the_admins_form_is_no_way_round(ada, client):
    response = client.post("/admin/login/?next=/admin/", {"username": "ada", "password": PASSWORD})
    assert response.url == "/login/?next=/admin/"
    assert client.get("/admin/").status_code == 302


@pytest.mark.parametrize("name", ["a\0b", "a" * 5000, ""])
def test_odd_names_are_refused(ada, client, name):
    assert sign_in(client, name=name) == 200


def test_the_old_password_is_needed_unless_a_link_was_just_used(ada, client):
    new = dict.fromkeys(["new_password1", "new_password2"], "another long phrase")
    sign_in(client)
    assert client.post("/password/", new).status_code == 200
    client.get(issue_link(ada))
    assert client.post("/password/", dict.fromkeys(new, "short")).status_code == 200
    assert client.post("/password/", new).status_code == 302
    assert sign_in(Client(), "another long phrase") == 302


def test_guesses_at_the_old_password_are_throttled(ada, client):
    sign_in(client)
    new = dict.fromkeys(["new_password1", "new_password2"], "another long phrase")
    tries = [client.post("/password/", new | {"old_password": old}) for old in [*"abcde", PASSWORD]]
    assert [answer.status_code for answer in tries] == [200] * 5 + [429]
    assert sign_in(Client()) == 302


def test_a_server_that_others_can_reach_does_not_show_its_paths(db, client, settings):
    assert str(settings.HOME) in client.get("/login/").text
    settings.IS_PRIVATE = False
    assert str(settings.HOME) not in client.get("/login/").text
