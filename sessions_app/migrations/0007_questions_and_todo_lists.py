"""Approvals that are shared between calls and can be remembered, and agents' to-do lists."""

from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.models.functions import Cast

import sessions_app.models.fields

CAUSES = {
    "This machine has no sandbox, so the command would run unconfined.": "no_sandbox",
    "The command wants to use the network.": "network",
    "This session asks before each change and command.": "ask_level",
}


def complete_approvals(apps: Any, schema_editor: Any) -> None:
    """Each earlier approval is a question of its own. The server's whole network now needs an admin."""
    approvals = apps.get_model("sessions_app", "Approval").objects
    approvals.update(question=Cast("id", models.CharField()))
    for sentence, cause in CAUSES.items():
        approvals.filter(reason=sentence).update(cause=cause)
    approvals.filter(cause="network", state="OPEN", session__execution_mode="CLOUD").update(needs_admin=True)


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0006_session_grants"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="TodoList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool_call_id", sessions_app.models.fields.Text()),
                ("position", models.IntegerField()),
                ("steps", sessions_app.models.fields.JsonText()),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="cause",
            field=models.CharField(default="", max_length=12),
        ),
        migrations.AddField(
            model_name="approval",
            name="denial_reason",
            field=sessions_app.models.fields.Text(default=""),
        ),
        migrations.AddField(
            model_name="approval",
            name="grant_needed",
            field=sessions_app.models.fields.JsonText(null=True),
        ),
        migrations.AddField(
            model_name="approval",
            name="hosts",
            field=sessions_app.models.fields.JsonText(default=list),
        ),
        migrations.AddField(
            model_name="approval",
            name="is_repeat",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="approval",
            name="question",
            field=models.CharField(default="", max_length=32),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("state", "OPEN")), fields=["root", "question"], name="approval_open"
            ),
        ),
        migrations.AddField(
            model_name="todolist",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.RunPython(complete_approvals),
    ]
