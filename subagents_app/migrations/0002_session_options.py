from django.db import migrations

import sessions_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0004_session_options"),
        ("subagents_app", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="subagentexecution",
            name="merge",
            field=sessions_app.models.fields.JsonText(null=True),
        ),
        migrations.RunSQL(
            "UPDATE sessions_app_session SET task_number = "
            "(SELECT max(id) FROM subagents_app_subagentexecution WHERE child_id = sessions_app_session.id)"
        ),
    ]
