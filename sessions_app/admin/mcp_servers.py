from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

import orjson
from cryptography.fernet import InvalidToken
from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold import widgets

from sessions_app.common.strings import Json, to_json
from sessions_app.mcp_client import parse_servers
from sessions_app.mcp_client.names import valid_characters
from sessions_app.models import McpConfig

from . import cells
from .base import Page
from .write_only import SecretTextarea

EXAMPLE = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'


class McpForm(forms.ModelForm):
    servers = forms.CharField(
        label="JSON",
        required=False,
        widget=SecretTextarea({"placeholder": EXAMPLE, "spellcheck": "false", "autocomplete": "off"}),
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


@admin.register(McpConfig)
class McpAdmin(Page):
    form = McpForm
    list_display = ("name", "connection", "enabled")
    readonly_fields = ("name", "connection")
    ordering = ("name",)

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name", "connection", "enabled", "servers"] if obj else ["servers", "replace"]

    def connection(self, config: McpConfig) -> str:
        """Only the program or the host, as arguments and paths may hold keys."""
        try:
            server = orjson.loads(config.secret)
        except InvalidToken:
            return cells.stacked(cells.badge("UNREADABLE"), "paste it again")
        if "url" in server:
            return f"HTTP: {urlsplit(server['url']).hostname}"
        return f"stdio: {PurePath(server['command'].split()[0].partition('=')[0]).name}"

    def save_model(self, request: HttpRequest, config: McpConfig, form: McpForm, change: bool) -> None:
        if change:
            config.save()
        for name, server in form.cleaned_data["servers"].items():
            row = McpConfig.objects.filter(name=name).first() or McpConfig(name=name)
            row.secret = to_json(server)
            row.save()
            config.pk, config.name = row.pk, name
        if not change:
            messages.success(request, f"Saved {', '.join(form.cleaned_data['servers'])}.")

    def response_add(self, request: HttpRequest, config: McpConfig, *args: Any) -> HttpResponse:
        return redirect(cells.list_url(McpConfig))
