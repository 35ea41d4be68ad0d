"""The list of sign-in links that still work."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone

from sessions_app.common.strings import Json
from sessions_app.models import SignInLink

from . import cells
from .base import Record


@admin.register(SignInLink)
class SignInLinkAdmin(Record):
    list_display = ("id", "user", "origin", "expires")
    list_display_links = ("id", "user")
    list_select_related = ("user",)
    list_filter = ("user",)
    ordering = ("-id",)
    actions = ("revoke",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[SignInLink]:
        return super().get_queryset(request).filter(expires_at__gt=timezone.now())

    @admin.display(description="Made")
    def origin(self, link: SignInLink) -> str:
        return "in the admin" if link.needs_click else "on the command line"

    def expires(self, link: SignInLink) -> str:
        return cells.moment(link.expires_at)

    def describe(self, request: HttpRequest, link: SignInLink) -> Json:
        facts = {"User": cells.row_link(link.user), "Made": self.origin(link), "Expires": self.expires(link)}
        return {"facts": facts, "buttons": {"revoke": "Revoke"}, "live": True}

    @admin.action(description="Revoke selected links")
    def revoke(self, request: HttpRequest, links: QuerySet[SignInLink]) -> None:
        self.apply(request, links, lambda link: SignInLink.objects.filter(pk=link.pk).delete(), "Revoked")
