import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import sessions_app.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("sessions_app", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SubagentExecution",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("parent_round", models.IntegerField()),
                ("tool_call_id", sessions_app.models.fields.Text()),
                ("first_seq", models.IntegerField()),
                ("last_seq", models.IntegerField(null=True)),
                ("title", sessions_app.models.fields.Text()),
                ("agent_type", sessions_app.models.fields.Text()),
                ("task", sessions_app.models.fields.Text()),
                (
                    "invocation_type",
                    models.CharField(
                        choices=[
                            ("BACKGROUND", "Background"),
                            ("DELEGATE", "Delegate"),
                            ("FOLLOWUP", "Followup"),
                        ],
                        max_length=10,
                    ),
                ),
                ("background", models.BooleanField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("RUNNING", "Running"),
                            ("RECOVERING", "Recovering"),
                            ("COMPLETED", "Completed"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="RUNNING",
                        max_length=10,
                    ),
                ),
                (
                    "delivery_status",
                    models.CharField(
                        choices=[
                            ("PENDING", "Pending"),
                            ("DELIVERED", "Delivered"),
                            ("SUPPRESSED", "Suppressed"),
                        ],
                        default="PENDING",
                        max_length=10,
                    ),
                ),
                (
                    "awaited",
                    models.CharField(choices=[("all", "All"), ("any", "Any")], default="", max_length=3),
                ),
                ("unread", models.BooleanField(default=False)),
                ("result", sessions_app.models.fields.Text(default="")),
                ("note", sessions_app.models.fields.Text(default="")),
                ("total_rounds", models.IntegerField(default=0)),
                ("total_tool_calls", models.IntegerField(default=0)),
                ("total_prompt_tokens", models.BigIntegerField(default=0)),
                ("total_completion_tokens", models.BigIntegerField(default=0)),
                ("total_cached_tokens", models.BigIntegerField(default=0)),
                ("total_cost", models.FloatField(default=0.0, null=True)),
                ("latest_output", sessions_app.models.fields.Text(default="")),
                ("current_tool", sessions_app.models.fields.Text(default="")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(null=True)),
                (
                    "child",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tasks",
                        to="sessions_app.session",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="executions",
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "verbose_name": "execution",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("parent", "parent_round", "tool_call_id"), name="execution_call"
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("ended_at", None)), fields=("child",), name="execution_running"
                    ),
                ],
            },
        ),
    ]
