"""Showing a sandbox a read-only file in the place of one of the repository's own."""

import os

from sessions_app.workspace.sandbox import bubblewrap


def cover(box: bubblewrap.Sandbox, path: str, content: bytes) -> None:
    """Mount `content` over `path`, which keeps its own content outside the sandbox."""
    descriptor = os.memfd_create("git")
    box.callback(os.close, descriptor)
    os.pwrite(descriptor, content, 0)
    box.descriptors.append(descriptor)
    box.mounts.append((path, ["--ro-bind-data", str(descriptor), path]))
