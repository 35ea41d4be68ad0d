from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0008_settings_version"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="has_processes",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="session",
            name="unindexed_from",
            field=models.IntegerField(default=0, null=True),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(
                condition=models.Q(("unindexed_from__isnull", False)),
                fields=["user"],
                name="session_unindexed",
            ),
        ),
    ]
