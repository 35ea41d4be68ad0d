import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import sessions_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0003_model_settings"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="checkpoint",
            field=models.IntegerField(default=0),
        ),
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
        migrations.AddField(
            model_name="compaction",
            name="note",
            field=sessions_app.models.fields.Text(default=""),
        ),
        migrations.AddField(
            model_name="compaction",
            name="requests",
            field=sessions_app.models.fields.Text(default=""),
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
            name="runs_script",
            field=models.BooleanField(default=False),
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
            name="workers_lost_alone",
            field=models.IntegerField(default=0),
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
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("main", "digest"), name="attachment_once"),
        ),
    ]
