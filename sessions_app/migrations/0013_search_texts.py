import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

import sessions_app.models.fields
import sessions_app.models.search_texts

INDEX = {
    "postgresql": ["CREATE INDEX search_index ON sessions_app_searchtext USING gin (tokens)"],
    # The rows are never updated, only added and deleted.
    "sqlite": [
        "CREATE VIRTUAL TABLE search_index USING fts5"
        "(tokens, content=sessions_app_searchtext, content_rowid=id, tokenize=ascii, prefix=1)",
        "CREATE TRIGGER search_add AFTER INSERT ON sessions_app_searchtext BEGIN"
        " INSERT INTO search_index (rowid, tokens) VALUES (new.id, new.tokens); END",
        "CREATE TRIGGER search_delete AFTER DELETE ON sessions_app_searchtext BEGIN"
        " INSERT INTO search_index (search_index, rowid, tokens) VALUES ('delete', old.id, old.tokens); END",
    ],
}


def create_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0012_mcp_last_check"),
    ]

    operations = [
        migrations.CreateModel(
            name="SearchText",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("text", sessions_app.models.fields.Text()),
                ("tokens", sessions_app.models.search_texts.Tokens()),
                (
                    "main",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="sessions_app.session",
                    ),
                ),
            ],
        ),
        migrations.RunPython(create_index),
    ]
