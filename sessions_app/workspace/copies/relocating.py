"""Pointing a copy's virtual environment at the copy, where no mount can put it at the workspace's path.

Otherwise its scripts would start the workspace's Python, and an editable install import the workspace's code.
"""

import json
import os
import re
from pathlib import Path

from sessions_app.workspace.files.copy_folder import CopyFolder

from .filling import filled_stamp
from .lock_files import save_json
from .starts import CopyStart

NAMES_PATHS = re.compile(r".*/(bin/[^/]+|site-packages/([^/]+\.(pth|egg-link)|__editable__[^/]+\.py))")
LARGEST_SCRIPT = 1 << 20


def relocate(folder: CopyFolder, start: CopyStart, to: str) -> None:
    """Rewrite the workspace's path as `to` in a copy that was just filled."""
    old = re.compile(re.escape(os.fsencode(folder.root)) + rb"(?![\w.-])")
    stamps = json.loads((folder.home / "filled.json").read_bytes())
    for path in filter(NAMES_PATHS.fullmatch, start.stamps):
        file = Path(folder.path, path)
        if (
            start.ignores(path)
            and file.is_file()
            and not file.is_symlink()
            and file.stat().st_size < LARGEST_SCRIPT
        ):
            content = file.read_bytes()
            if b"\0" not in content and old.search(content):
                folder.put(path, file.stat().st_mode, old.sub(lambda _: os.fsencode(to), content))
                stamps[path] = filled_stamp(file.lstat())
    save_json(folder.home / "filled.json", stamps)  # so that these do not count as its agent's changes
