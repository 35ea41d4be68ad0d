"""The tables of release 0.2.0. The next migration converts the rows of 0.1.0."""

import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import sessions_app.models.fields
import sessions_app.models.model_config
import sessions_app.models.search_texts

INDEX = {
    "postgresql": ["CREATE INDEX search_index ON sessions_app_searchtext USING gin (tokens)"],
    # The rows are never updated, only added and deleted.
    "sqlite": [
        "CREATE VIRTUAL TABLE search_index USING fts5"
        "(tokens, content=sessions_app_searchtext, content_rowid=id, tokenize=ascii, prefix=1)",
        "CREATE TRIGGER search_add AFTER INSERT ON sessions_app_searchtext BEGIN"
        " INSERT INTO search_index (rowid, tokens) VALUES (new.id, new.tokens); END",
        "CREATE TRIGGER search_delete AFTER DELETE ON sessions_app_searchtext BEGIN"
        " INSERT INTO search_index (search_index, rowid, tokens) VALUES ('delete', old.id, old.tokens); END",
    ],
}


def create_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("sessions_app", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=32)),
                ("part", sessions_app.models.fields.JsonText()),
            ],
        ),
        migrations.CreateModel(
            name="Command",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100, unique=True)),
                ("call_id", sessions_app.models.fields.Text()),
                ("text", sessions_app.models.fields.Text()),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("last_output", sessions_app.models.fields.Text(default="")),
                ("host", models.CharField(default="", max_length=100)),
                ("machine", sessions_app.models.fields.Text(default="")),
                ("yields_to_messages", models.BooleanField(default=False)),
                ("in_background", models.BooleanField(default=False)),
                ("ending", sessions_app.models.fields.Text(default="")),
                ("told", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="DiskQuota",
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
                ("gibibytes", models.FloatField()),
            ],
        ),
        migrations.CreateModel(
            name="EditorServers",
            fields=[
                ("sealed", models.TextField(default="", editable=False)),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="GitToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sealed", models.TextField(default="", editable=False)),
                ("origin", models.CharField(max_length=300)),
                ("forge", models.CharField(choices=[("github", "GitHub"), ("gitea", "Gitea")], max_length=6)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="OidcIdentity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issuer", sessions_app.models.fields.Text()),
                ("subject", models.CharField(max_length=255)),
            ],
            options={
                "verbose_name": "OpenID identity",
                "verbose_name_plural": "OpenID identities",
            },
        ),
        migrations.CreateModel(
            name="Publication",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("repository", sessions_app.models.fields.Text()),
                ("branch", sessions_app.models.fields.Text()),
                ("commit", models.CharField(max_length=64)),
                ("is_pushed", models.BooleanField(default=False)),
                ("url", sessions_app.models.fields.Text(default="")),
            ],
        ),
        migrations.CreateModel(
            name="Rewind",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("seq", models.IntegerField()),
                ("ends", sessions_app.models.fields.JsonText(default=dict)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="SearchText",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("text", sessions_app.models.fields.Text()),
                ("tokens", sessions_app.models.search_texts.Tokens()),
            ],
        ),
        migrations.CreateModel(
            name="SessionRepository",
            fields=[
                ("sealed", models.TextField(default="", editable=False)),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                ("url", sessions_app.models.fields.Text()),
                ("branch", sessions_app.models.fields.Text(default="")),
            ],
            options={
                "abstract": False,
            },
        ),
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
        migrations.CreateModel(
            name="Undo",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[
                ("sealed", models.TextField(default="", editable=False)),
                (
                    "user",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                ("url", sessions_app.models.fields.Text()),
                ("last_attempt_at", models.DateTimeField(null=True)),
                ("last_error", sessions_app.models.fields.Text(default="")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="WebhookDelivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("message_id", models.CharField(max_length=40)),
                ("body", sessions_app.models.fields.Text()),
                ("attempts", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="WorkspaceSize",
            fields=[
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="workspace_size",
                        serialize=False,
                        to="sessions_app.session",
                    ),
                ),
                ("bytes", models.BigIntegerField()),
                ("measured_at", models.DateTimeField()),
            ],
        ),
        migrations.AlterModelOptions(
            name="signinlink",
            options={"verbose_name": "sign-in link"},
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
        migrations.AddField(
            model_name="compaction",
            name="note",
            field=sessions_app.models.fields.Text(default=""),
        ),
        migrations.AddField(
            model_name="compaction",
            name="requests",
            field=sessions_app.models.fields.JsonText(default=list),
        ),
        migrations.AddField(
            model_name="compaction",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="dailybudget",
            name="dollars",
            field=models.FloatField(help_text="US dollars a day, of calls whose price is known.", null=True),
        ),
        migrations.AddField(
            model_name="dailyusage",
            name="unpriced_calls",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="filechange",
            name="detail",
            field=models.CharField(default="", max_length=16),
        ),
        migrations.AddField(
            model_name="filechange",
            name="family",
            field=sessions_app.models.fields.JsonText(null=True),
        ),
        migrations.AddField(
            model_name="mcpconfig",
            name="last_check",
            field=sessions_app.models.fields.JsonText(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="rewound_position",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="cache_read_price",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="cache_write_price",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="effort",
            field=models.CharField(blank=True, default="", max_length=40),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="extra_body",
            field=sessions_app.models.fields.JsonText(default=dict, editable=False),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="format",
            field=models.CharField(
                blank=True, choices=sessions_app.models.model_config.format_choices, default="", max_length=20
            ),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="input_price",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="output_price",
            field=models.FloatField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="sealed_headers",
            field=models.TextField(default="", editable=False),
        ),
        migrations.AddField(
            model_name="modelconfig",
            name="text_only",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="allowed_hosts",
            field=sessions_app.models.fields.JsonText(default=list),
        ),
        migrations.AddField(
            model_name="session",
            name="answer_rules",
            field=sessions_app.models.fields.JsonText(default=dict),
        ),
        migrations.AddField(
            model_name="session",
            name="checkpoint",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="checkpoints_from",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="effort",
            field=models.CharField(default="", max_length=40),
        ),
        migrations.AddField(
            model_name="session",
            name="event_id",
            field=sessions_app.models.fields.Text(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="grants",
            field=sessions_app.models.fields.JsonText(default=list),
        ),
        migrations.AddField(
            model_name="session",
            name="has_processes",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="runs_script",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="settings_version",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="task_number",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="unattended",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="unindexed_from",
            field=models.IntegerField(default=0, null=True),
        ),
        migrations.AddField(
            model_name="session",
            name="workers_lost_alone",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="signinlink",
            name="needs_click",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="dailybudget",
            name="tokens",
            field=models.PositiveBigIntegerField(
                help_text="Tokens a day, counted from midnight UTC.", null=True
            ),
        ),
        migrations.RunSQL(
            "UPDATE sessions_app_dailyusage SET cost = 0, unpriced_calls = 1 WHERE cost IS NULL"
        ),
        migrations.AlterField(
            model_name="dailyusage",
            name="cost",
            field=models.FloatField(default=0.0),
        ),
        migrations.AlterField(
            model_name="modelconfig",
            name="provider",
            field=models.CharField(choices=sessions_app.models.model_config.provider_choices, max_length=9),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("state", "OPEN")), fields=["root", "question"], name="approval_open"
            ),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("unindexed_from__isnull", False)),
                fields=["user"],
                name="session_unindexed",
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.UniqueConstraint(
                condition=models.Q(("event_id__isnull", False)),
                fields=("user", "event_id"),
                name="session_event",
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="main",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="attachments",
                to="sessions_app.session",
            ),
        ),
        migrations.AddField(
            model_name="command",
            name="root",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="command",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="commands",
                to="sessions_app.session",
            ),
        ),
        migrations.AddField(
            model_name="gittoken",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="oidcidentity",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="publication",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="rewind",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="rewinds", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="searchtext",
            name="main",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="todolist",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="undo",
            name="rewind",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="sessions_app.rewind",
            ),
        ),
        migrations.AddField(
            model_name="undo",
            name="root",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="undo",
            name="session",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="undos", to="sessions_app.session"
            ),
        ),
        migrations.AddField(
            model_name="webhookdelivery",
            name="webhook",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="deliveries",
                to="sessions_app.webhook",
            ),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("main", "digest"), name="attachment_once"),
        ),
        migrations.AddIndex(
            model_name="command",
            index=models.Index(
                condition=models.Q(("ending", "")), fields=["machine"], name="command_running"
            ),
        ),
        migrations.AddConstraint(
            model_name="gittoken",
            constraint=models.UniqueConstraint(fields=("user", "origin"), name="git_token_once"),
        ),
        migrations.AddConstraint(
            model_name="oidcidentity",
            constraint=models.UniqueConstraint(fields=("issuer", "subject"), name="identity_once"),
        ),
        # Last, as SQLite loses a table's triggers when a later operation makes that table again.
        migrations.RunPython(create_index),
    ]
