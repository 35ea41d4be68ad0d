import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0015_undos_and_change_details"),
    ]

    operations = [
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
    ]
