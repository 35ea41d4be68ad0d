"""The list of users, and what can be done to one."""

from functools import partial
from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F, OuterRef, QuerySet, Subquery, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from sessions_app.actions import requests
from sessions_app.actions.accounts import LINK_LIFETIME, issue_link
from sessions_app.common.errors import NotFound
from sessions_app.models import ACTIVE, DailyUsage, Session, SessionType
from sessions_app.models.disk import WorkspaceSize
from sessions_app.pages.sign_in import absolute_url
from sessions_app.resources.disk_quota import GIB

from . import cells
from .base import AdminPage
from .sessions import delete_sessions
from .user_form import UserForm


def stop_sessions(user: User) -> None:
    running = Session.objects.filter(user=user, phase__in=ACTIVE).exclude(type=SessionType.SUBAGENT)
    for session in running:
        try:
            requests.cancel(session, by_operator=True)
        except NotFound:
            continue


def remove_user(user: User) -> None:
    User.objects.filter(pk=user.pk).update(is_active=False)  # so that they start nothing meanwhile
    stop_sessions(user)
    delete_sessions(Session.objects.filter(user=user))
    user.delete()


@admin.register(User)
class UserAdmin(AdminPage):
    form = UserForm
    fields = (
        "username",
        "new_password",
        "is_active",
        "is_staff",
        "daily_token_budget",
        "daily_dollar_budget",
        "disk_quota",
        "version",
    )
    list_display = (
        "username",
        "is_active",
        "is_admin",
        "tokens_today",
        "cost_today",
        "disk",
        "last_sign_in",
        "sessions",
    )
    list_filter = ("is_active",)
    search_fields = ("username",)
    ordering = ("username",)
    actions = ("sign_in_link",)
    change_form_outer_before_template = "admin/user_buttons.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        today = DailyUsage.objects.filter(user=OuterRef("pk"), day=timezone.now().date()).values("user")
        used = today.annotate(used=Sum(F("prompt_tokens") + F("completion_tokens"))).values("used")
        sizes = WorkspaceSize.objects.filter(session__user=OuterRef("pk")).values("session__user")
        return (
            super()
            .get_queryset(request)
            .annotate(used=Subquery(used), budget=F("dailybudget__tokens"), quota=F("diskquota__gibibytes"))
            .annotate(spent=Subquery(today.annotate(sum=Sum("cost")).values("sum")))
            .annotate(unpriced=Subquery(today.annotate(sum=Sum("unpriced_calls")).values("sum")))
            .annotate(dollar_budget=F("dailybudget__dollars"))
            .annotate(disk_used=Subquery(sizes.annotate(sum=Sum("bytes")).values("sum")))
        )

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> User | None:
        """Lock a user who is being saved, so that of two forms sent at once, one sees the other's change."""
        user = super().get_object(request, *args, **kwargs)
        if user and request.method == "POST" and transaction.get_connection().in_atomic_block:
            return User.objects.select_for_update(no_key=True).filter(pk=user.pk).first()
        return user

    @admin.display(description="Admin", boolean=True, ordering="is_staff")
    def is_admin(self, user: User) -> bool:
        return user.is_staff

    def tokens_today(self, user: Any) -> str:
        return f"{user.used or 0:,}" + ("" if user.budget is None else f" of {user.budget:,}")

    def cost_today(self, user: Any) -> str:
        spent = cells.partial_money(user.spent or 0, user.unpriced)
        return spent + ("" if user.dollar_budget is None else f" of {cells.money(user.dollar_budget)}")

    def disk(self, user: Any) -> str:
        quota = settings.DISK_QUOTA_GIB if user.quota is None else user.quota
        return f"{(user.disk_used or 0) / GIB:,.2f} of {quota:,g} GiB"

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
        password = form.cleaned_data["new_password"]
        if password or not change:
            user.set_password(password or None)
        user.save()
        if password and user == request.user:
            update_session_auth_hash(request, user)
        form.save_limits(user)
        if not user.is_active:
            transaction.on_commit(partial(stop_sessions, user))

    @admin.action(description="Issue a one-time sign-in link", permissions=["change"])
    def sign_in_link(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        if len(users) != 1 or not users[0].is_active:
            messages.warning(request, "Choose one user, who is active.")
            return None
        user = users[0]
        self.log_change(request, user, "Issued a sign-in link.")
        url = absolute_url(request, issue_link(user, needs_click=True))
        use = f"It signs {user} in once, within {LINK_LIFETIME.total_seconds() / 3600:.0f} hours."
        return self.show_once(request, "Sign-in link", url, use)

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
