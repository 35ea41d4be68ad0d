"""Converts the rows of release 0.1.0.

It is a migration of its own, as PostgreSQL cannot alter a table that has deferred checks still to make.
"""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.models.functions import Cast

# Release 0.1.0 kept the English sentence, where there is now a code.
CAUSES = {
    "This machine has no sandbox, so the command would run unconfined.": "no_sandbox",
    "The command wants to use the network.": "network",
    "This session asks before each change and command.": "ask_level",
}


def name_causes_in_open_calls(apps: Any, editor: object) -> None:
    for session in (
        apps.get_model("sessions_app", "Session").objects.exclude(open_calls={}).only("open_calls")
    ):
        for call in session.open_calls.values():
            if "asked" in call:
                call["asked"] = CAUSES[call["asked"]]
        session.save(update_fields=["open_calls"])


def complete_approvals(apps: Apps, editor: object) -> None:
    """Each earlier approval is a question of its own. The server's whole network now needs an admin."""
    approvals = apps.get_model("sessions_app", "Approval").objects
    approvals.update(question=Cast("id", models.CharField()))
    for sentence, cause in CAUSES.items():
        approvals.filter(reason=sentence).update(cause=cause)
    approvals.filter(cause="network", state="OPEN", session__execution_mode="CLOUD").update(needs_admin=True)


def keep_what_was_in_effect(apps: Apps, editor: object) -> None:
    stored = apps.get_model("sessions_app", "ModelConfig").objects
    # A model at Azure was working through Chat Completions, and may have no Responses API.
    stored.filter(provider="openai", base_url__icontains=".azure.").update(format="chat")
    # Where none was marked, the newest was the default. From now on it would be the oldest.
    if stored.count() > 1 and not stored.filter(is_default=True).exists():
        stored.filter(pk=stored.latest("id").pk).update(is_default=True)


def mark_changes_without_checkpoints(apps: Apps, editor: object) -> None:
    changed = apps.get_model("sessions_app", "Session").objects.filter(has_changes=True)
    changed.update(checkpoints_from=models.F("seq") + 1)


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0002_tables_of_0_2")]
    operations = [
        migrations.RunPython(name_causes_in_open_calls),
        migrations.RunPython(complete_approvals),
        migrations.RunPython(keep_what_was_in_effect),
        migrations.RunPython(mark_changes_without_checkpoints),
    ]
