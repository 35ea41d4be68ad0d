"""Odd trees, and running as a user whom permissions bind."""

import os
import subprocess
from contextlib import contextmanager

from sessions_app.workspace.files.trees import remove_tree
from tests.support.services import scratch_folder, unprivileged

ODD_TREES = {
    "long path": "n=$(printf 'd%.0s' $(seq 200)); for _ in $(seq 22); do mkdir $n; cd $n; done; echo end >f",
    "deep folders": "d=$(printf 'd/%.0s' $(seq 1100)); mkdir -p $d; echo end >$d/f",
    "read-only folders": "mkdir -p a/b; echo end >a/b/f; chmod 555 a/b a",
    "unreadable": "mkdir -p a/b; echo end >a/b/f; chmod 0 a/b/f a/b; chmod 600 a",
}


def make_tree(folder, kind):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["bash", "-ec", ODD_TREES[kind]], cwd=folder, check=True)


@contextmanager
def as_ordinary_user():
    """Gives a new folder. Inside the block this process is not root, to which permissions mean nothing."""
    folder, user = scratch_folder("retinue-trees-"), unprivileged().get("user")
    if user:
        os.setresuid(user, user, 0)
    try:
        yield folder
    finally:
        if user:
            os.setresuid(0, 0, 0)
        remove_tree(folder)
