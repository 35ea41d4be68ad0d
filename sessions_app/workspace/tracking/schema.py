"""The tables of a workspace's database. A released migration never changes: add one to the end."""

import sqlite3

from sessions_app.workspace.types import WorkspaceError

# Paths are blobs, as a file's name need not be text. `copy` is "" for the workspace itself.
MIGRATIONS = [
    """
    CREATE TABLE blobs (digest TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE files (
        copy TEXT, path BLOB, stamp INT, version TEXT, PRIMARY KEY (copy, path)
    ) WITHOUT ROWID;
    CREATE TABLE written (copy TEXT, path BLOB, version TEXT, PRIMARY KEY (copy, path)) WITHOUT ROWID;
    CREATE TABLE edits (
        id INTEGER PRIMARY KEY, copy TEXT, author TEXT, key TEXT,
        path BLOB, before TEXT, after TEXT, uncertain INT
    );
    CREATE INDEX edits_by_author ON edits (author, path);
    CREATE INDEX edits_by_key ON edits (key);
    """,
    """
    ALTER TABLE edits ADD ignored BLOB NOT NULL DEFAULT x'';
    ALTER TABLE edits ADD moved INT NOT NULL DEFAULT 0;
    ALTER TABLE edits ADD checkpoint INT NOT NULL DEFAULT 0;
    ALTER TABLE edits ADD began INT NOT NULL DEFAULT 0;
    ALTER TABLE edits ADD ended INT NOT NULL DEFAULT 0;
    CREATE INDEX edits_by_path ON edits (path, copy, ended);
    REPLACE INTO files SELECT copy, path, 0, version FROM written;
    DROP TABLE written;
    ALTER TABLE files ADD ignored BLOB NOT NULL DEFAULT x'';
    DELETE FROM facts WHERE name = 'snapshot ';
    CREATE TABLE authors (author TEXT PRIMARY KEY, family TEXT, checkpoint INT) WITHOUT ROWID;
    CREATE TABLE held (owner TEXT, digest TEXT, PRIMARY KEY (owner, digest)) WITHOUT ROWID;
    """,
    "CREATE INDEX edits_of_rules ON edits (copy) WHERE substr(path, -10) = CAST('.gitignore' AS BLOB)",
]


def migrate(database: sqlite3.Connection) -> None:
    """Bring the database up to date. Each migration happens whole or not at all."""
    applied = database.execute("PRAGMA user_version").fetchone()[0]
    if applied > len(MIGRATIONS):
        raise WorkspaceError("A newer Retinue has written this workspace's records. Upgrade this one.")
    if not applied:
        database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    for number, script in enumerate(MIGRATIONS[applied:], applied + 1):
        database.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")
