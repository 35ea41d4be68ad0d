import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.test import Client

from sessions_app.actions import requests
from sessions_app.actions.accounts import issue_link, issue_token, redeem_link
from sessions_app.models import ApiToken, DailyBudget, Session, SignInLink
from tests.admin.rows import family

USERS, TOKENS = "auth/user/", "sessions_app/apitoken/"
LINKS = "sessions_app/signinlink/"
PASSWORD = "seven lamps on a hill"


def api_status(token):
    return Client().get("/api/v1/sessions", headers={"Authorization": f"Bearer {token}"}).status_code


def test_one_switch_makes_an_admin_and_a_budget_comes_and_goes(operator):
    operator.post(f"{USERS}add/", username="cy", is_active="on", is_staff="on", daily_token_budget=5000)
    cy = User.objects.get(username="cy")
    assert (cy.is_staff, cy.is_superuser, cy.has_usable_password()) == (True, True, False)
    assert "0 of 5,000" in operator.read(USERS)
    assert 'value="5000"' in operator.get(f"{USERS}{cy.pk}/change/").text

    operator.post(f"{USERS}{cy.pk}/change/", username="cy", is_active="on", new_password=PASSWORD)
    cy.refresh_from_db()
    assert (cy.is_staff, cy.is_superuser, cy.check_password(PASSWORD)) == (False, False, True)
    assert not DailyBudget.objects.exists()

    operator.post(f"{USERS}{cy.pk}/change/", username="cy", daily_dollar_budget=2.5, disk_quota=7)
    assert "$0.00 of $2.50 0.00 of 7 GiB" in operator.read(USERS)
    assert DailyBudget.objects.get().tokens is None


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"new_password": "abc"}, "too short"),
        ({"username": "marguerite", "new_password": "Marguerite"}, "too similar"),
        ({"username": "ADA"}, "ada already exists"),
        ({"disk_quota": "nan"}, "Enter a number"),
        ({"daily_token_budget": -1}, "greater than or equal to 0"),
        ({"daily_token_budget": 10**30}, "less than or equal to"),
        ({"username": "ada", "new_password": PASSWORD}, "already exists"),
    ],
)
def test_bad_users_are_refused(operator, fields, why):
    answer = operator.post(f"{USERS}add/", **{"username": "cy"} | fields)
    assert why in answer.text
    assert PASSWORD not in answer.text
    assert User.objects.count() == 1


def test_admins_cannot_lock_themselves_out(operator):
    own = f"{USERS}{operator.user.pk}/"
    for kept in ("is_active", "is_staff"):
        assert "lock yourself out" in operator.post(f"{own}change/", username="ada", **{kept: "on"}).text
    assert "your own account" in operator.post(f"{own}delete/", post="yes").text
    operator.post(USERS, action="delete_selected", _selected_action=operator.user.pk, post="yes")
    operator.post(f"{own}change/", username="ada", is_active="on", is_staff="on", new_password=PASSWORD)
    assert operator.listed(USERS) == [operator.user.pk]


@pytest.mark.parametrize(
    "rights", [{"owns_workspace": False}, {"owns_workspace": True, "permission_level": "FULL"}]
)
def test_a_former_admin_keeps_no_session_with_an_admins_rights(operator, rights):
    cy = User.objects.create_superuser("cy")
    session, page = family(cy, 0), f"{USERS}{cy.pk}/change/"
    Session.objects.update(**rights)
    assert f"such as #{session.pk}" in operator.post(page, username="cy", is_active="on").text
    operator.post(page, username="cy")
    assert f"such as #{session.pk}" in operator.post(page, username="cy", is_active="on").text
    Session.objects.update(owns_workspace=True, permission_level="READ_WRITE")
    operator.post(page, username="cy", is_active="on")
    assert User.objects.filter(username="cy", is_active=True, is_staff=False).exists()


def test_deactivating_stops_their_work(operator, bo):
    token, session = issue_token(bo), requests.send_message(family(bo, 0), "Go")
    requests.create_side_task(session, "Aside")
    operator.post(f"{USERS}{bo.pk}/change/", username="bo")
    assert "deactivated" in operator.act("sessions_app/session/", "retry", session).text
    assert list(Session.objects.values_list("phase", flat=True)) == ["CANCELLED"] * 2
    assert api_status(token) == 401


@pytest.mark.parametrize("from_list", [False, True])
def test_deleting_removes_their_sessions_only(operator, bo, from_list):
    requests.create_side_task(requests.send_message(family(bo, 2), "Go"), "Aside")
    kept = family(operator.user, 0)
    if from_list:
        operator.post(USERS, action="delete_selected", _selected_action=bo.pk, post="yes")
    else:
        operator.post(f"{USERS}{bo.pk}/delete/", post="yes")
    assert list(User.objects.all()) == [operator.user]
    assert list(Session.objects.all()) == [kept]


def test_a_sign_in_link(operator, bo):
    link = operator.secret_in(operator.act(USERS, "sign_in_link", bo, from_row=1))
    assert link.startswith("http://testserver/link/")
    assert redeem_link(link.split("/")[-2]) == bo
    assert "Choose one user" in operator.act(USERS, "sign_in_link", bo, operator.user).text


def test_a_token_is_shown_once_and_revoked(operator, bo):
    answer = operator.post(f"{TOKENS}add/", user=bo.pk, name="CI")
    token, row = operator.secret_in(answer), ApiToken.objects.get(user=bo, name="CI")
    assert "no-store" in answer["Cache-Control"]
    assert api_status(token) == 200
    later = operator.get(TOKENS).text + operator.get(f"{TOKENS}{row.pk}/change/").text
    assert token not in later + str(list(LogEntry.objects.values()))
    assert row.digest not in later
    assert operator.post(f"{TOKENS}{row.pk}/change/", user=operator.user.pk).status_code == 403
    operator.post(f"{TOKENS}{row.pk}/delete/", post="yes")
    assert api_status(token) == 401


def form_of(operator, user):
    """What a browser would send from the user's page, as it is now."""
    initial = operator.get(f"{USERS}{user.pk}/change/").context["adminform"].form.initial
    return {name: value for name, value in initial.items() if value}


def test_a_page_that_was_opened_before_a_deactivation_does_not_undo_it(operator, bo):
    token, page = issue_token(bo), f"{USERS}{bo.pk}/change/"
    first, second = form_of(operator, bo), form_of(operator, bo)
    assert f'name="version" value="{first["version"]}"' in operator.get(page).text
    operator.post(page, **first | {"is_active": ""})
    assert "has been changed since" in operator.post(page, **second, daily_token_budget=5).text
    assert api_status(token) == 401
    assert "successfully" in operator.post(page, **form_of(operator, bo), daily_token_budget=5).text


@pytest.mark.parametrize("change", [{"is_active": ""}, {"new_password": PASSWORD}])
def test_deactivation_or_a_new_password_revokes_links(operator, bo, change):
    link, kept, page = issue_link(bo), issue_link(operator.user), f"{USERS}{bo.pk}/change/"
    operator.post(page, username="bo", is_active="on", disk_quota=1)
    assert SignInLink.objects.count() == 2
    operator.post(page, **{"username": "bo", "is_active": "on"} | change)
    operator.post(page, username="bo", is_active="on")
    assert [Client().get(each).status_code for each in (link, kept)] == [403, 302]


def test_a_preview_does_not_spend_a_link_and_an_admin_can_revoke_it(operator, bo):
    used, revoked = (operator.secret_in(operator.act(USERS, "sign_in_link", bo)) for _ in range(2))
    assert "Continue as bo" in Client().get(used).text
    assert Client(enforce_csrf_checks=True).post(used).status_code == 403
    assert len(operator.listed(LINKS)) == 2
    assert Client().post(used).url == "/"
    assert "in the admin" in operator.read(f"{LINKS}{SignInLink.objects.get().pk}/change/")
    assert (
        "Revoked 1 sign-in link" in operator.act(LINKS, "revoke", SignInLink.objects.get(), from_row=1).text
    )
    assert [Client().post(link).status_code for link in (used, revoked)] == [403, 403]


def test_reloading_a_new_secrets_page_makes_no_other(operator, bo):
    for answer in (operator.post(f"{TOKENS}add/", user=bo.pk), operator.act(USERS, "sign_in_link", bo)):
        [(address, _)] = answer.redirect_chain
        again = operator.client.get(address, follow=True).text
        assert operator.secret_in(answer) not in again and "cannot be shown again" in again
    assert (ApiToken.objects.count(), SignInLink.objects.count()) == (1, 1)


def test_a_member_is_told_that_the_admin_is_not_for_them(client, bo):
    client.force_login(bo)
    answer = client.get("/admin/", follow=True)
    assert answer.status_code == 403 and "Admins only" in answer.text


def test_the_admin_is_in_english_whatever_the_browser_asks_for(operator):
    operator.client.cookies["retinue_language"] = "zh-hans"
    for path in ("", USERS, f"{USERS}add/"):
        assert not re.search("[\u4e00-\u9fff]", operator.get(path).text)
    assert re.search("[\u4e00-\u9fff]", operator.client.get("/tokens/").text)


def test_the_admins_built_in_addresses_are_no_way_round_and_no_fault(operator):
    kinds = [*ContentType.objects.values_list("pk", flat=True), "x", 10**30]
    for path in [f"r/{kind}/{pk}/" for kind in kinds for pk in (operator.user.pk, 10**30)]:
        assert operator.client.get(f"/admin/{path}").status_code == 404
    assert operator.client.post("/admin/password_change/").url == "/password/"
