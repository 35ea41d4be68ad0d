"""Stored models get a format beside their provider, and settings and prices of their own."""

from typing import Any

from django.db import migrations, models

import sessions_app.models.fields
import sessions_app.models.model_config


def keep_what_was_in_effect(apps: Any, schema_editor: Any) -> None:
    stored = apps.get_model("sessions_app", "ModelConfig").objects
    # A model at Azure was working through Chat Completions, and may have no Responses API.
    stored.filter(provider="openai", base_url__icontains=".azure.").update(format="chat")
    # Where none was marked, the newest was the default. From now on it would be the oldest.
    if stored.count() > 1 and not stored.filter(is_default=True).exists():
        stored.filter(pk=stored.latest("id").pk).update(is_default=True)


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0002_approval_reasons"),
    ]

    operations = [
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
        migrations.AlterField(
            model_name="modelconfig",
            name="provider",
            field=models.CharField(choices=sessions_app.models.model_config.provider_choices, max_length=9),
        ),
        migrations.RunPython(keep_what_was_in_effect, migrations.RunPython.noop),
    ]
