"""Folders that are stacked as overlayfs stacks them, for reading and writing without a mount.

The top layer takes all writes. It marks a deletion with a whiteout (the character device 0:0), and a folder
that hides the folders below it with an extended attribute. See the kernel's `filesystems/overlayfs.rst`.
"""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from posixpath import dirname, join, split

from .folder import OPEN_FILE, Folder, parents

OPAQUE = "user.overlay.opaque"


def is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def make_whiteout(name: str, folder: int | None = None) -> None:
    os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)


def is_opaque(layer: Folder, path: str) -> bool:
    with suppress(OSError), layer.inside(path) as descriptor:
        return hasattr(os, "getxattr") and os.getxattr(descriptor, OPAQUE) == b"y"
    return False


class LayerStack:
    """The merged view of some folders, the top one first. No method follows a symlink."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.layers = [Folder(path, path) for path in paths]

    def holders(self, path: str) -> list[Folder]:
        """The layers that make up `path`: one for a file, perhaps more for a folder, none if it is absent."""
        layers = self.layers
        for part in (*parents(path), path) if path else ():
            found: list[Folder] = []
            for layer in layers:
                if not (status := layer.stat(part)):
                    continue
                is_folder = stat.S_ISDIR(status.st_mode)
                if is_folder or not (found or is_whiteout(status)):
                    found.append(layer)
                if not is_folder or (layer is not layers[-1] and is_opaque(layer, part)):
                    break
            layers = found
        return layers

    def holder(self, path: str) -> Folder:
        if not (layers := self.holders(path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return layers[0]

    def stat(self, path: str) -> os.stat_result | None:
        return layers[0].stat(path) if (layers := self.holders(path)) else None

    def open(self, path: str, flags: int = OPEN_FILE) -> int:
        """Open the topmost version. A lower layer is shared, and may be linked to the user's own file."""
        holder = self.holder(path)
        if flags & (os.O_WRONLY | os.O_RDWR) and holder is not self.layers[0]:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
        return holder.open(path, flags)

    def read_link(self, path: str) -> bytes:
        return self.holder(path).read_link(path)

    def entries(self, path: str) -> dict[str, tuple[Folder, os.stat_result]]:
        """What a folder holds, by name, with the top layer that has each."""
        found: dict[str, tuple[Folder, os.stat_result]] = {}
        for layer in self.holders(path) or [self.holder(path)]:
            with layer.inside(path) as descriptor:
                for name in set(os.listdir(descriptor)) - found.keys():
                    with suppress(FileNotFoundError):
                        found[name] = layer, os.lstat(name, dir_fd=descriptor)
        return {name: entry for name, entry in found.items() if not is_whiteout(entry[1])}

    def put(self, path: str, mode: int, content: bytes) -> None:
        top = self.layers[0]
        self.raise_folder(dirname(path))
        if stat.S_ISDIR(mode) and (status := top.stat(path)) and is_whiteout(status):
            top.remove(path, status.st_mode)
            top.put(path, mode, b"")
            with top.inside(path) as descriptor:
                os.setxattr(descriptor, OPAQUE, b"y")
        top.put(path, mode, content)

    def remove(self, path: str, mode: int) -> None:
        top, (parent, name) = self.layers[0], split(path)
        if self.holder(path) is top and not stat.S_ISDIR(mode):
            top.remove(path, mode)
        elif stat.S_ISDIR(mode):
            if self.entries(path):
                raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), path)
            if top.stat(path):
                for whiteout in top.names(path):
                    top.remove(join(path, whiteout), stat.S_IFCHR)
                top.remove(path, mode)
        if self.holders(path):
            self.raise_folder(parent)
            with top.inside(parent) as descriptor:
                make_whiteout(name, descriptor)

    def raise_folder(self, path: str) -> None:
        """Make in the top layer the folders down to `path` that only lower layers have."""
        top = self.layers[0]
        for part in (*parents(path), path) if path else ():
            layer = self.holder(part)
            if layer is not top:
                with layer.inside(part) as descriptor:
                    top.put(part, os.fstat(descriptor).st_mode, b"")
