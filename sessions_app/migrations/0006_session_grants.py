from django.db import migrations

import sessions_app.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0005_identities_and_disk_quotas"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="grants",
            field=sessions_app.models.fields.JsonText(default=list),
        ),
    ]
