from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("subagents_app", "0004_merge_states"),
    ]

    operations = [
        migrations.AddField(
            model_name="subagentexecution",
            name="rewound_by",
            field=models.BigIntegerField(null=True),
        ),
    ]
