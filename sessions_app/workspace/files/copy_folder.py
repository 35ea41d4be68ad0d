"""A private copy's files, most of which lie in read-only layers that it shares with other copies."""

import errno
import json
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import dirname, join, normpath

from typing_extensions import TypedDict

from sessions_app.workspace.types import WorkspaceError

from .folder import OPEN_FILE, OPEN_FOLDER, STAGING_NAME, Folder, within
from .layers import LayerStack

MOST_LINKS = 40


class Layout(TypedDict):
    """A copy's `layout.json`. Its paths are relative to the folder that holds it."""

    path: str  # the copy's own files
    overlays: dict[str, list[str]]  # by the path in the copy where each appears: its layers, the top first


def copy_home(home: Path, copy: str) -> Path:
    return home / "private" / copy


def copy_folder(workspace: Folder, home: Path, copy: str) -> Folder:
    """Open a private copy. One that has no layout yet is where release 0.1.0 kept it, if it exists."""
    own = copy_home(home, copy)
    try:
        layout = _read_layout(own)
    except FileNotFoundError:
        return Folder(f"{home}/copies/{copy}", workspace.root, workspace.hidden, copy)
    return CopyFolder(layout["path"], workspace.root, workspace.hidden, copy, own, layout["overlays"])


def _read_layout(own: Path) -> Layout:
    """The layout, with absolute paths."""
    layout: Layout = json.loads((own / "layout.json").read_bytes())
    overlays = {at: [normpath(own / layer) for layer in layers] for at, layers in layout["overlays"].items()}
    return Layout(path=normpath(own / layout["path"]), overlays=overlays)


@dataclass(frozen=True)
class CopyFolder(Folder):
    """`path` holds only what no overlay does, so reach the files through the methods."""

    home: Path = Path()  # all that belongs to this copy alone
    overlays: dict[str, list[str]] = field(default_factory=dict, compare=False)

    def current_overlays(self) -> dict[str, list[str]]:
        """Read them again, as filling the copy changes them."""
        return _read_layout(self.home)["overlays"]

    def stack_at(self, path: str) -> tuple[LayerStack, str]:
        """The layers that hold `path`, and its path within them."""
        for at, layers in self.overlays.items():
            if not at or within(path, at):
                return LayerStack(layers), path[len(at) :].lstrip("/")
        return LayerStack([self.path]), path

    def resolve(self, name: str) -> str:
        named = os.path.join(self.root, os.path.expanduser(name) if name.startswith("~/") else name)
        real, waiting, links = "/", named.split("/")[::-1], 0
        while waiting:
            step = normpath(join(real, waiting.pop()))
            step = self.root if step == self.path else step
            if (target := self._target_of(step)) is None:
                real = step
                continue
            if (links := links + 1) > MOST_LINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), name)
            real = "/" if target.startswith("/") else dirname(step)
            waiting += target.split("/")[::-1]
        if not within(real, self.root):
            raise WorkspaceError(f"{name} is outside the workspace. Use a path relative to it.")
        return real[len(self.root) :].lstrip("/")

    def _target_of(self, absolute: str) -> str | None:
        """Where a symlink leads, or None for any other path."""
        if not within(absolute, self.root):
            return os.readlink(absolute) if os.path.islink(absolute) else None
        status = self.stat(path := absolute[len(self.root) :].lstrip("/"))
        return os.fsdecode(self.read_link(path)) if status and stat.S_ISLNK(status.st_mode) else None

    def open(self, path: str, flags: int = OPEN_FILE) -> int:
        stack, inner = self.stack_at(path)
        return stack.open(inner, flags)

    def stat(self, path: str) -> os.stat_result | None:
        stack, inner = self.stack_at(path)
        return stack.stat(inner)

    def names(self, path: str) -> list[str]:
        stack, inner = self.stack_at(path)
        return list(stack.entries(inner))

    def read_link(self, path: str) -> bytes:
        stack, inner = self.stack_at(path)
        return stack.read_link(inner)

    def put(self, path: str, mode: int, content: bytes) -> None:
        stack, inner = self.stack_at(path)
        stack.put(inner, mode, content)

    def adopt(self, path: str, mode: int, source: str) -> None:
        stack, inner = self.stack_at(path)
        stack.raise_folder(dirname(inner))
        stack.layers[0].adopt(inner, mode, source)

    def remove(self, path: str, mode: int) -> None:
        stack, inner = self.stack_at(path)
        stack.remove(inner, mode)

    def before_rename(self, view: str, source: str) -> None:
        """Move a folder into the top layer, as overlayfs cannot rename one that a lower layer holds.

        `view` is this copy as the waiting command has it mounted: `/proc/PID/root`, then `root`.
        """
        stack, inner = self.stack_at(source)
        holders = stack.holders(inner)
        if not inner or holders in ([], stack.layers[:1]):
            return
        status = holders[0].stat(inner)
        if status and stat.S_ISDIR(status.st_mode):
            mounted = Folder(view.removesuffix(self.root) + "/.", self.root)
            parent, _, name = join(self.root, source).lstrip("/").rpartition("/")
            with mounted.inside(parent) as descriptor:
                _raise_tree(descriptor, name)


@contextmanager
def _opened(name: str, folder: int) -> Iterator[int]:
    descriptor = os.open(name, OPEN_FOLDER, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _raise_tree(parent: int, name: str) -> None:
    """Move a folder's entries to a new folder, which then takes its place. On failure they move back."""
    with _opened(name, parent) as old:
        os.mkdir(STAGING_NAME, 0o700, dir_fd=parent)
        with _opened(STAGING_NAME, parent) as new, ExitStack() as undo:
            undo.callback(os.rmdir, STAGING_NAME, dir_fd=parent)
            for entry in os.listdir(old):
                if stat.S_ISDIR(os.lstat(entry, dir_fd=old).st_mode):
                    _raise_tree(old, entry)
                os.rename(entry, entry, src_dir_fd=old, dst_dir_fd=new)
                undo.callback(os.rename, entry, entry, src_dir_fd=new, dst_dir_fd=old)
            os.fchmod(new, stat.S_IMODE(os.fstat(old).st_mode))
            os.rename(STAGING_NAME, name, src_dir_fd=parent, dst_dir_fd=parent)
            undo.pop_all()
