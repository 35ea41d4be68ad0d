import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0016_undo_rewind")]

    operations = [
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
            options={"abstract": False},
        ),
    ]
