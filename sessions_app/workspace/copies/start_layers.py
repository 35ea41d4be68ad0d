"""Writing a start's layer of files."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.layers import LayerStack, make_whiteout
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.git.logins import settings_files_near, without_logins
from sessions_app.workspace.git.repositories import git_folders_at

from .copying import copy_entry, link_entry, make_folder
from .listings import IgnoredFolder, Stamps, WorkspaceListing
from .start_repository import settings_for_copy

REMOVED = -1  # in place of a stamp
MOST_DIFFERENCES = 1000  # each later start would repeat them, so beyond this one begins afresh
MOST_IGNORED_BYTES_COPIED = 2 << 30
LARGE_FOLDER_FILES, LARGE_FOLDER_BYTES, MOST_LARGE_FOLDERS = 500, 20 << 20, 32


class LayerBuilder:
    """`earlier` is the latest start's stamps and files. What is unchanged since is linked, not copied."""

    def __init__(
        self, target: Path, listing: WorkspaceListing, earlier: tuple[Stamps, LayerStack] | None
    ) -> None:
        self._target, self._listing, self._earlier = target, listing, earlier
        root = listing.folder.root
        self._settings_files = {
            os.path.relpath(path, root)
            for path in settings_files_near(root, git_folders_at(root)[1] or f"{root}/.git")
        }

    def build(self, base: Stamps | None, *, shares: bool) -> tuple[Stamps, bool]:
        """Write the layer. Gives its stamps, and whether it holds only the differences from `base`.

        Unless copies `share` it, each of them will copy it whole.
        """
        self._target.mkdir()
        self._leave_out_what_is_too_large(shares)
        stamps = self._listing.all_stamps()
        if base is not None:
            changed = dict(stamps.items() - base.items())
            removed = base.keys() - stamps.keys()
            if len(changed) + len(removed) <= MOST_DIFFERENCES:
                outermost = [path for path in removed if stamps.get(dirname(path), 0) < 0 or "/" not in path]
                above = {
                    parent: stamps[parent] for path in (*changed, *outermost) for parent in parents(path)
                }
                self._write(changed | above)
                for path in outermost:
                    make_whiteout(f"{self._target}/{path}")
                return changed | dict.fromkeys(removed, REMOVED), True
        self._write(stamps)
        return stamps, False

    def large_folders(self) -> list[str]:
        large = {
            path: len(found.stamps)
            for path, found in self._listing.ignored_folders.items()
            if len(found.stamps) > LARGE_FOLDER_FILES or found.size > LARGE_FOLDER_BYTES
        }
        return sorted(large, key=large.__getitem__, reverse=True)[:MOST_LARGE_FOLDERS]

    def _leave_out_what_is_too_large(self, shares: bool) -> None:
        listing, room = self._listing, MOST_IGNORED_BYTES_COPIED
        for path, found in sorted(listing.ignored_folders.items(), key=lambda item: item[1].size):
            if found.size > room and not (shares and self._can_link(path, found)):
                listing.left_out.append(path)
                del listing.ignored_folders[path]
            else:
                room = max(room - found.size, LARGE_FOLDER_BYTES)

    def _can_link(self, path: str, found: IgnoredFolder) -> bool:
        trial = self._target.with_name("trial")
        for file in [name for name, stamp in found.stamps.items() if stamp >= 0][:20]:
            source, inner = self._source_of(file, path)
            with suppress(OSError), source.inside(dirname(inner)) as descriptor:
                if link_entry(descriptor, basename(inner), str(trial)):
                    trial.unlink()
                    return True
        return False

    def _source_of(self, path: str, ignored_folder: str | None) -> tuple[Folder, str]:
        if ignored_folder is None:
            return self._listing.folder, path
        found = self._listing.ignored_folders[ignored_folder]
        return found.source, (found.inner + path[len(ignored_folder) :]).lstrip("/")

    def _write(self, stamps: Stamps) -> None:
        files: dict[str, list[str]] = defaultdict(list)
        for path, stamp in sorted(stamps.items()):
            if stamp < 0:
                make_folder(f"{self._target}/{path}", -stamp)
            else:
                files[dirname(path)].append(basename(path))
        for folder, names in files.items():
            self._copy(
                folder, [name for name in names if not self._link_unchanged(join(folder, name), stamps)]
            )

    def _link_unchanged(self, path: str, stamps: Stamps) -> bool:
        if self._earlier and self._earlier[0].get(path) == stamps[path]:
            for layer in self._earlier[1].layers:
                with suppress(OSError):
                    os.link(f"{layer.path}/{path}", f"{self._target}/{path}", follow_symlinks=False)
                    return True
        return False

    def _copy(self, folder: str, names: list[str]) -> None:
        listing = self._listing
        ignored = next((part for part in (*parents(folder), folder) if part in listing.ignored_folders), None)
        source, inner = self._source_of(folder, ignored)
        with (
            suppress(FileNotFoundError, NotADirectoryError, PermissionError),
            source.inside(inner) as descriptor,
        ):
            for name in names:
                path = join(folder, name)
                target = f"{self._target}/{path}"
                if folder == ignored and path.endswith("/.git/config"):
                    settings = plumbing.parse_settings(source.read(join(inner, name), 1 << 20))
                    Path(target).write_bytes(settings_for_copy(settings))
                    continue
                is_ignored = ignored is not None or path in listing.ignored
                if is_ignored and (path.endswith("/.git/config") or path in self._settings_files):
                    Path(target).write_bytes(without_logins(source.read(join(inner, name), 1 << 20)))
                    continue
                # A link shows later edits in place, so small ignored files, such as .env, are copied.
                links = ignored is not None or (is_ignored and path in listing.large_files)
                if not (links and link_entry(descriptor, name, target)):
                    copy_entry(descriptor, name, target)
