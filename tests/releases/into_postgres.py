"""Fills an empty PostgreSQL database from a release's SQLite file, with that release's own tables.

Run as `python -m tests.releases.into_postgres FILE`, with the server's variables.
"""

import sqlite3
import sys
from contextlib import closing

import django
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor


def fill(source):
    executor = MigrationExecutor(connection)
    applied = source.execute("SELECT app, name FROM django_migrations ORDER BY id")
    old = executor.migrate(list(dict(applied).items())).apps
    with transaction.atomic(), connection.cursor() as cursor:
        tables = set(connection.introspection.table_names()) - {"django_migrations"}
        cursor.execute(f"TRUNCATE {', '.join(tables)}")  # of the rows that Django makes for itself
        for table in tables:
            rows = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        stored = [
            model for model in old.get_models(include_auto_created=True) if model._meta.db_table in tables
        ]
        for statement in connection.ops.sequence_reset_sql(no_style(), stored):
            cursor.execute(statement)


if __name__ == "__main__":
    django.setup()
    with closing(sqlite3.connect(sys.argv[1])) as source:
        fill(source)
