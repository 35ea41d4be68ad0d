import django.db.models.deletion
import django.utils.timezone
from django.apps.registry import Apps
from django.db import migrations, models

import sessions_app.models.fields


def mark_changes_without_checkpoints(apps: Apps, editor: object) -> None:
    changed = apps.get_model("sessions_app", "Session").objects.filter(has_changes=True)
    changed.update(checkpoints_from=models.F("seq") + 1)


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0013_search_texts"),
    ]

    operations = [
        migrations.AddField(
            model_name="compaction",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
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
            model_name="session",
            name="checkpoints_from",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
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
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rewinds",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.RunPython(mark_changes_without_checkpoints),
    ]
