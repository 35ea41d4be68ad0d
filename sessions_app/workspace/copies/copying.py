"""Copying single files with their modes and times, by which git and build tools know them."""

import errno
import os
import shutil
import stat
from contextlib import suppress

from sessions_app.workspace.files.folder import GONE, OPEN_FILE


def copy_entry(source: int | None, name: str, target: str) -> None:
    """Copy a file or symlink from an open folder. One that has just gone or cannot be read is left out."""
    try:
        descriptor = os.open(name, OPEN_FILE, dir_fd=source)
    except OSError as error:
        if error.errno == errno.ELOOP:
            with suppress(FileNotFoundError):
                os.symlink(os.readlink(name, dir_fd=source), target)
        elif error.errno not in (*GONE, errno.EACCES, errno.ENXIO):
            raise
        return
    try:
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            with open(descriptor, "rb", 0, closefd=False) as old, open(target, "xb") as new:
                shutil.copyfileobj(old, new)
                new.flush()
                os.fchmod(new.fileno(), stat.S_IMODE(status.st_mode) & 0o777)
                os.utime(new.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    finally:
        os.close(descriptor)


def link_entry(source: int, name: str, target: str) -> bool:
    """Make a hard link, which is safe only in a layer that is never written. Says whether it could."""
    try:
        status = os.lstat(name, dir_fd=source)
        # In a sandbox, overlayfs cannot copy up the file of another owner or group.
        if not stat.S_ISREG(status.st_mode) or (status.st_uid, status.st_gid) != (os.getuid(), os.getgid()):
            return False
        os.link(name, target, src_dir_fd=source, follow_symlinks=False)
    except OSError:
        return False
    return True


def make_folder(target: str, mode: int) -> None:
    with suppress(FileExistsError):
        os.mkdir(target)
    os.chmod(target, stat.S_IMODE(mode) | stat.S_IRWXU)
