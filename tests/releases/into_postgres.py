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
        for table in set(connection.introspection.table_names()) - {"django_migrations"}:
            rows = source.execute(f"SELECT * FROM {table}")
            columns = ", ".join(f'"{column[0]}"' for column in rows.description)
            with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        for statement in connection.ops.sequence_reset_sql(no_style(), old.get_models()):
            cursor.execute(statement)


if __name__ == "__main__":
    django.setup()
    with closing(sqlite3.connect(sys.argv[1])) as source:
        fill(source)
