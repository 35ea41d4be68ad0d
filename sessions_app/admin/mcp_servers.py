"""MCP servers in the admin: pasting, testing and switching them off."""

from datetime import datetime
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import orjson
from cryptography.fernet import InvalidToken
from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html_join
from unfold import widgets

from sessions_app.actions.mcp_checks import check_servers
from sessions_app.common.strings import Json, counted, to_json
from sessions_app.mcp_client import parse_servers
from sessions_app.mcp_client.names import valid_characters
from sessions_app.models import McpConfig

from . import cells
from .base import AdminPage

EXAMPLE = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'


class McpForm(forms.ModelForm):
    servers = forms.CharField(
        label="JSON",
        required=False,
        # After an error it shows what was just sent, so that it can be corrected, and never what is stored.
        widget=widgets.UnfoldAdminTextareaWidget(
            {"placeholder": EXAMPLE, "spellcheck": "false", "autocomplete": "off"}
        ),
        help_text="Stored encrypted, and never shown again. Empty keeps what is stored.",
    )
    replace = forms.BooleanField(
        label="Replace servers that have the same names",
        required=False,
        widget=widgets.UnfoldBooleanSwitchWidget,
    )

    def clean_servers(self) -> dict[str, Json]:
        text, name = self.cleaned_data["servers"], self.instance.name
        try:
            servers = parse_servers(text)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        if not name and not servers:
            raise forms.ValidationError("Paste JSON that has at least one enabled server.")
        if name and text and list(servers) != [name]:
            raise forms.ValidationError(f"To replace this server, the JSON must hold {name!r} and no other.")
        return servers

    def clean(self) -> None:
        super().clean()
        if self.instance.pk:
            return
        stored = {
            valid_characters(name).lower(): name for name in McpConfig.objects.values_list("name", flat=True)
        }
        for name in self.cleaned_data.get("servers", {}):
            other = stored.get(valid_characters(name).lower())
            if other and other != name:
                self.add_error(
                    "servers", f"The tools of {name!r} would have the same names as those of {other!r}."
                )
            elif other and not self.cleaned_data["replace"]:
                self.add_error(
                    "servers", f"There is already a server {name!r}. Choose to replace it, or rename this."
                )


def _lines(lines: list[str]) -> str:
    return format_html_join("", "<div>{}</div>", ([line] for line in lines)) or cells.NOTHING


@admin.register(McpConfig)
class McpAdmin(AdminPage):
    form = McpForm
    list_display = ("name", "connection", "state")
    readonly_fields = ("name", "connection", "state", "problems", "tools")
    actions = ("test",)
    change_form_outer_before_template = "admin/buttons.html"
    ordering = ("name",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return (
            ["name", "connection", "state", "problems", "tools", "enabled", "servers"]
            if obj
            else ["servers", "replace"]
        )

    def render_change_form(self, request: HttpRequest, context: Json, *args: Any, **kwargs: Any) -> Any:
        context["buttons"] = {"test": "Test the connection"} if context["original"] else {}
        return super().render_change_form(request, context, *args, **kwargs)

    def connection(self, config: McpConfig) -> str:
        """Show only the program or the host, as arguments and paths may hold keys."""
        try:
            server = orjson.loads(config.secret)
        except InvalidToken:
            return cells.stacked(cells.badge("UNREADABLE"), "paste it again")
        if "url" in server:
            host = (
                "set by a variable"
                if "{" in server["url"].split("/", 3)[:3][-1]
                else urlsplit(server["url"]).hostname
            )
            return f"HTTP: {host}"
        return f"stdio: {PurePath(server['command'].split()[0].partition('=')[0]).name}"

    def state(self, config: McpConfig) -> str:
        if not config.enabled:
            return cells.badge("OFF")
        if not (check := config.last_check):
            return cells.badge("UNTESTED")
        tested = f"tested {cells.ago(datetime.fromisoformat(check['at']))}"
        if check["works"]:
            return cells.stacked(cells.badge("LIVE"), f"{counted(len(check['tools']), 'tool')}, {tested}")
        return cells.stacked(cells.badge("FAILED"), tested)

    def tools(self, config: McpConfig) -> str:
        return _lines(config.last_check["tools"] if config.last_check else [])

    def problems(self, config: McpConfig) -> str:
        return _lines(config.last_check["problems"] if config.last_check else [])

    @admin.action(description="Test the connection", permissions=["change"])
    def test(self, request: HttpRequest, chosen: QuerySet[McpConfig]) -> None:
        configs = list(chosen)
        check_servers(configs)
        for config in configs:
            if (check := config.last_check) and check["works"]:
                messages.success(
                    request, f"{config.name} answers, with {counted(len(check['tools']), 'tool')}."
                )
            elif check:
                messages.error(request, " ".join(check["problems"]))

    def save_model(self, request: HttpRequest, config: McpConfig, form: McpForm, change: bool) -> None:
        if change:
            config.save(update_fields=["enabled"])
        for name, server in form.cleaned_data["servers"].items():
            row = McpConfig.objects.filter(name=name).first() or McpConfig(name=name)
            row.secret, row.last_check = to_json(server), None
            row.save()
            config.pk, config.name = row.pk, name
        if not change:
            messages.info(request, f"Saved {', '.join(form.cleaned_data['servers'])}.")
        saved = McpConfig.objects.filter(name__in=[config.name, *form.cleaned_data["servers"]], enabled=True)
        # A server may take long to start, and the transaction would hold up every other writer meanwhile.
        transaction.on_commit(lambda: self.test(request, saved))

    def response_add(self, request: HttpRequest, config: McpConfig, *args: Any) -> HttpResponse:
        return redirect(cells.list_url(McpConfig))
