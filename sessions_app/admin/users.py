from functools import partial
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import password_validation, update_session_auth_hash
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import BigIntegerField, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from unfold import widgets

from sessions_app.actions import requests
from sessions_app.actions.accounts import LINK_LIFETIME, issue_link
from sessions_app.common.errors import NotFound
from sessions_app.models import ACTIVE, DailyBudget, DailyUsage, Mode, Permission, Session, SessionType

from . import cells
from .base import Page
from .sessions import delete_sessions
from .write_only import secret_field

LISTED_SESSIONS = 10


class UserForm(forms.ModelForm):
    editor: Any  # the admin who is filling it in

    new_password = secret_field("Empty leaves it as it is. A user without one signs in by a one-time link.")
    daily_token_budget = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=BigIntegerField.MAX_BIGINT,
        widget=widgets.UnfoldAdminIntegerFieldWidget,
        help_text="Counted from midnight UTC. Empty for no limit.",
    )

    class Meta:
        model = User
        fields = ("username", "is_active", "is_staff")
        labels = {"is_staff": "Admin"}
        help_texts = {
            "is_active": "Turning this off stops their sessions, and locks out their browsers and tokens.",
            "is_staff": "Admins use these pages, and may run commands on the server without a sandbox.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["daily_token_budget"] = getattr(self.instance, "budget", None)

    def clean_username(self) -> str:
        return User.normalize_username(self.cleaned_data["username"])

    def clean_new_password(self) -> str:
        if password := self.cleaned_data["new_password"]:
            password_validation.validate_password(password, self.instance)
        return password

    def clean(self) -> None:
        super().clean()
        for switch in ("is_active", "is_staff"):
            if self.instance == self.editor and not self.cleaned_data.get(switch):
                self.add_error(switch, "You would lock yourself out. Another admin can do this.")
        member = self.cleaned_data.get("is_active") and not self.cleaned_data.get("is_staff")
        if self.instance.pk and member and {"is_active", "is_staff"} & set(self.changed_data):
            self._refuse_leftover_rights()

    def _refuse_leftover_rights(self) -> None:
        """A session keeps its folder and permission level, whatever becomes of its user."""
        own = Session.objects.filter(user=self.instance, type=SessionType.MAIN, execution_mode=Mode.CLOUD)
        privileged = own.filter(Q(permission_level=Permission.FULL) | Q(owns_workspace=False))
        if ids := [
            f"#{pk}" for pk in privileged.order_by("id").values_list("id", flat=True)[:LISTED_SESSIONS]
        ]:
            self.add_error(
                "is_staff",
                f"They have sessions with a server folder or no sandbox, such as {', '.join(ids)}. "
                "Only an admin may have those: delete them first, or deactivate the user instead.",
            )


def stop_sessions(user: User) -> None:
    running = Session.objects.filter(user=user, phase__in=ACTIVE).exclude(type=SessionType.SUBAGENT)
    for session in running:
        try:
            requests.cancel(session)
        except NotFound:
            continue


def remove_user(user: User) -> None:
    User.objects.filter(pk=user.pk).update(is_active=False)  # so that they start nothing meanwhile
    stop_sessions(user)
    delete_sessions(Session.objects.filter(user=user))
    user.delete()


@admin.register(User)
class UserAdmin(Page):
    form = UserForm
    fields = ("username", "new_password", "is_active", "is_staff", "daily_token_budget")
    list_display = ("username", "is_active", "is_admin", "tokens_today", "last_sign_in", "sessions")
    list_filter = ("is_active",)
    search_fields = ("username",)
    ordering = ("username",)
    actions = ("sign_in_link",)
    change_form_outer_before_template = "admin/user_buttons.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        today = DailyUsage.objects.filter(user=OuterRef("pk"), day=timezone.now().date()).values("user")
        used = today.annotate(used=Sum(F("prompt_tokens") + F("completion_tokens"))).values("used")
        return super().get_queryset(request).annotate(used=Subquery(used), budget=F("dailybudget__tokens"))

    @admin.display(description="Admin", boolean=True, ordering="is_staff")
    def is_admin(self, user: User) -> bool:
        return user.is_staff

    def tokens_today(self, user: Any) -> str:
        return f"{user.used or 0:,}" + ("" if user.budget is None else f" of {user.budget:,}")

    @admin.display(description="Last sign-in", ordering="last_login")
    def last_sign_in(self, user: User) -> str:
        return cells.moment(user.last_login)

    def sessions(self, user: User) -> str:
        return cells.link(cells.list_url(Session, user__id__exact=user.pk), "Sessions")

    def get_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form = super().get_form(request, *args, **kwargs)  # a new class for each request
        form.editor = request.user
        return form

    def save_model(self, request: HttpRequest, user: User, form: UserForm, change: bool) -> None:
        user.is_superuser = user.is_staff
        password, budget = form.cleaned_data["new_password"], form.cleaned_data["daily_token_budget"]
        if password or not change:
            user.set_password(password or None)
        user.save()
        if password and user == request.user:
            update_session_auth_hash(request, user)
        if budget is None:
            DailyBudget.objects.filter(user=user).delete()
        else:
            DailyBudget.objects.update_or_create(user=user, defaults={"tokens": budget})
        if not user.is_active:
            transaction.on_commit(partial(stop_sessions, user))

    @admin.action(description="Issue a one-time sign-in link", permissions=["change"])
    def sign_in_link(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        if len(users) != 1 or not users[0].is_active:
            messages.warning(request, "Choose one user, who is active.")
            return None
        user = users[0]
        self.log_change(request, user, "Issued a sign-in link.")
        path = issue_link(user)
        url = settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
        use = f"It signs {user} in once, within {LINK_LIFETIME.total_seconds() / 3600:.0f} hours."
        return self.page(request, "shown_once", title="Sign-in link", secret=url, use=use)

    def get_deleted_objects(self, users: Any, request: HttpRequest) -> tuple[list, dict, set, list]:
        own = [
            f"{user}: your own account, which another admin can delete"
            for user in users
            if user == request.user
        ]
        listed = [
            f"{user}, with their sessions, tokens, usage and the workspaces made for them" for user in users
        ]
        sessions = Session.objects.filter(user__in=[user.pk for user in users], type=SessionType.MAIN)
        return listed, {"users": len(listed), "main sessions": sessions.count()}, set(), own

    def delete_model(self, request: HttpRequest, user: User) -> None:
        transaction.on_commit(partial(remove_user, user))

    def delete_queryset(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            self.delete_model(request, user)
