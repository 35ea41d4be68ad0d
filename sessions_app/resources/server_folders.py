"""The server's own workspaces, for CLOUD sessions."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from sessions_app.workspace.tracking.workspace import Workspace


def managed_folder(uid: str) -> Path:
    return settings.HOME / "workspaces" / uid


def new_workspace(root: str) -> "Workspace":
    """Open a workspace, for use on one event loop only."""
    from sessions_app.workspace.tracking.workspace import Workspace  # most commands never need it

    return Workspace(Path(root), settings.HOME / "tracking", hidden=[settings.HOME])


# For a worker, whose runs share each workspace's caches.
open_workspace = lru_cache(maxsize=256)(new_workspace)
