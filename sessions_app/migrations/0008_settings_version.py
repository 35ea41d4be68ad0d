from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0007_questions_and_todo_lists"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="settings_version",
            field=models.IntegerField(default=0),
        ),
    ]
