import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import sessions_app.models.fields
import sessions_app.models.session


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Briefing",
            fields=[
                ("digest", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("system", sessions_app.models.fields.Text()),
                ("tools", sessions_app.models.fields.JsonText()),
                ("facts", sessions_app.models.fields.JsonText()),
            ],
        ),
        migrations.CreateModel(
            name="DailyBudget",
            fields=[
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tokens",
                    models.PositiveBigIntegerField(help_text="Tokens a day, counted from midnight UTC."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="McpConfig",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed", models.TextField(default="", editable=False)),
                ("name", models.CharField(max_length=200, unique=True)),
                ("enabled", models.BooleanField(default=True)),
            ],
            options={
                "verbose_name": "MCP server",
            },
        ),
        migrations.CreateModel(
            name="ModelConfig",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed", models.TextField(default="", editable=False)),
                (
                    "alias",
                    models.CharField(
                        help_text="What sessions and role files call it.", max_length=200, unique=True
                    ),
                ),
                (
                    "provider",
                    models.CharField(
                        choices=[("openai", "OpenAI or compatible"), ("anthropic", "Anthropic")], max_length=9
                    ),
                ),
                ("name", models.CharField(help_text="What the provider calls it.", max_length=200)),
                (
                    "base_url",
                    sessions_app.models.fields.Text(
                        blank=True, default="", help_text="Empty for the provider's own service."
                    ),
                ),
                (
                    "context_window",
                    models.PositiveIntegerField(blank=True, help_text="In tokens.", null=True),
                ),
                ("max_output_tokens", models.PositiveIntegerField(blank=True, null=True)),
                ("is_default", models.BooleanField(default=False)),
            ],
            options={
                "verbose_name": "model",
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("machine", models.CharField(max_length=200)),
                ("pid", models.IntegerField()),
                ("started_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("beat_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
            ],
        ),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", sessions_app.models.fields.Text(blank=True, default="")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="api_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "API token",
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[("MAIN", "Main"), ("SUBAGENT", "Subagent"), ("SIDE_TASK", "Side Task")],
                        default="MAIN",
                        max_length=12,
                    ),
                ),
                ("uid", models.CharField(default=sessions_app.models.session.new_uid, max_length=12)),
                ("title", sessions_app.models.fields.Text(default="")),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("IDLE", "Idle"),
                            ("RUNNING", "Running"),
                            ("RESUMING", "Resuming"),
                            ("WAITING_APPROVAL", "Waiting Approval"),
                            ("WAITING_SUBAGENTS", "Waiting Subagents"),
                            ("COMPLETED", "Completed"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="IDLE",
                        max_length=20,
                    ),
                ),
                ("error", sessions_app.models.fields.Text(default="")),
                ("warnings", sessions_app.models.fields.JsonText(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("active_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "execution_mode",
                    models.CharField(
                        choices=[("CLOUD", "Cloud"), ("LOCAL", "Local")], default="CLOUD", max_length=5
                    ),
                ),
                (
                    "permission_level",
                    models.CharField(
                        choices=[
                            ("READ_ONLY", "Read Only"),
                            ("ASK", "Ask"),
                            ("READ_WRITE", "Read Write"),
                            ("FULL", "Full"),
                        ],
                        default="READ_WRITE",
                        max_length=10,
                    ),
                ),
                ("workspace", sessions_app.models.fields.Text()),
                ("computer", models.CharField(default="", max_length=14)),
                ("owns_workspace", models.BooleanField(default=False)),
                ("copy", models.CharField(default="", max_length=40)),
                ("has_changes", models.BooleanField(default=False)),
                ("model", sessions_app.models.fields.Text()),
                ("briefing", models.CharField(default="", max_length=32)),
                ("token_budget", models.BigIntegerField(null=True)),
                ("round_limit", models.IntegerField(null=True)),
                ("rounds", models.IntegerField(default=0)),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("completion_tokens", models.BigIntegerField(default=0)),
                ("cached_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(default=0.0, null=True)),
                ("total_prompt_tokens", models.BigIntegerField(default=0)),
                ("total_completion_tokens", models.BigIntegerField(default=0)),
                ("total_cached_tokens", models.BigIntegerField(default=0)),
                ("total_cost", models.FloatField(default=0.0, null=True)),
                ("seq", models.IntegerField(default=0)),
                ("history_length", models.IntegerField(default=0)),
                ("history_start", models.IntegerField(default=0)),
                ("answered", models.BooleanField(default=False)),
                ("open_calls", sessions_app.models.fields.JsonText(default=dict)),
                ("loose_ends", sessions_app.models.fields.JsonText(default=list)),
                ("retrying", sessions_app.models.fields.JsonText(null=True)),
                ("unread_messages", models.IntegerField(default=0)),
                ("unread_results", models.IntegerField(default=0)),
                ("running_children", models.IntegerField(default=0)),
                ("awaited_children", models.IntegerField(default=0)),
                ("worker", models.CharField(default="", max_length=100)),
                ("tied_to", sessions_app.models.fields.Text(null=True)),
                ("epoch", models.IntegerField(default=0)),
                ("step", models.IntegerField(default=0)),
                ("ready_at", models.DateTimeField(null=True)),
                (
                    "waiting_for",
                    models.CharField(
                        choices=[
                            ("subagents", "Subagents"),
                            ("approval", "Approval"),
                            ("runner", "Runner"),
                            ("provider", "Provider"),
                        ],
                        default="",
                        max_length=10,
                    ),
                ),
                ("recoveries", models.IntegerField(default=0)),
                ("workers_lost", models.IntegerField(default=0)),
                (
                    "parent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="children",
                        to="sessions_app.session",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RunnerCall",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100, unique=True)),
                ("workspace", sessions_app.models.fields.Text()),
                ("computer", models.CharField(default="", max_length=14)),
                ("holder", models.CharField(default="", max_length=14)),
                ("attended", models.BooleanField(default=False)),
                ("operation", models.CharField(max_length=20)),
                ("arguments", sessions_app.models.fields.JsonText()),
                ("answer", sessions_app.models.fields.JsonText(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="runner_calls",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.IntegerField(null=True)),
                ("position", models.IntegerField(null=True)),
                ("unread", models.BooleanField(default=False)),
                ("round", models.IntegerField(default=0)),
                (
                    "role",
                    models.CharField(
                        choices=[("USER", "User"), ("ASSISTANT", "Assistant"), ("TOOL", "Tool")], max_length=9
                    ),
                ),
                ("content", sessions_app.models.fields.Text(default="")),
                ("reasoning", sessions_app.models.fields.Text(default="")),
                ("tool_calls", sessions_app.models.fields.JsonText(default=list)),
                ("tool_call_id", sessions_app.models.fields.Text(default="")),
                ("metadata", sessions_app.models.fields.JsonText(default=dict)),
                ("private", sessions_app.models.fields.JsonText(default=dict)),
                ("event_id", sessions_app.models.fields.Text(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FileChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("path", sessions_app.models.fields.Text()),
                (
                    "type",
                    models.CharField(
                        choices=[("CREATED", "Created"), ("MODIFIED", "Modified"), ("DELETED", "Deleted")],
                        max_length=8,
                    ),
                ),
                ("lines_added", models.IntegerField()),
                ("lines_deleted", models.IntegerField()),
                ("diff", sessions_app.models.fields.Text()),
                ("uncertain", models.BooleanField(default=False)),
                ("unmerged", models.BooleanField(default=False)),
                (
                    "root",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="file_changes",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.IntegerField()),
                ("type", models.CharField(max_length=40)),
                ("data", sessions_app.models.fields.JsonText()),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Compaction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.IntegerField()),
                ("summary", sessions_app.models.fields.Text()),
                ("cut_before", models.IntegerField(default=0)),
                ("input_limit", models.IntegerField(default=0)),
                ("other_limit", models.IntegerField(default=0)),
                ("seen", sessions_app.models.fields.JsonText(default=dict)),
                ("window", models.IntegerField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="compactions",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool_call_id", sessions_app.models.fields.Text()),
                ("tool", sessions_app.models.fields.Text()),
                ("arguments", sessions_app.models.fields.JsonText()),
                ("reason", sessions_app.models.fields.Text()),
                ("preview", sessions_app.models.fields.Text(default="")),
                ("needs_admin", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("OPEN", "Open"),
                            ("APPROVED", "Approved"),
                            ("DENIED", "Denied"),
                            ("WITHDRAWN", "Withdrawn"),
                        ],
                        default="OPEN",
                        max_length=9,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "decided_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "root",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approvals",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SignInLink",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DailyUsage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("model", sessions_app.models.fields.Text()),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("completion_tokens", models.BigIntegerField(default=0)),
                ("cached_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("user", "day", "model"), name="usage_once")],
            },
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["user", "type", "id"], name="session_by_user"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("ready_at__isnull", False)), fields=["ready_at"], name="session_due"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["worker"], name="session_by_worker"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("tied_to__isnull", False)), fields=["tied_to"], name="session_tied"
            ),
        ),
        migrations.AddIndex(
            model_name="runnercall",
            index=models.Index(
                condition=models.Q(("answer__isnull", True)), fields=["user"], name="runner_call_open"
            ),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(fields=("session", "seq"), name="message_seq"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(fields=("session", "position"), name="message_position"),
        ),
        migrations.AddConstraint(
            model_name="message",
            constraint=models.UniqueConstraint(
                condition=models.Q(("event_id__isnull", False)),
                fields=("session", "event_id"),
                name="message_event",
            ),
        ),
        migrations.AddConstraint(
            model_name="event",
            constraint=models.UniqueConstraint(fields=("session", "seq"), name="event_seq"),
        ),
    ]
