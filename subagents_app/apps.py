from django.apps import AppConfig


class SubagentsConfig(AppConfig):
    name = "subagents_app"
    verbose_name = "Subagents"

    def ready(self) -> None:
        from sessions_app.actions import hooks

        from .plugin import Subagents

        hooks.plugin = Subagents()
