"""One private copy: where its parts are, and the record that outlasts them."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from typing_extensions import TypedDict

from sessions_app.workspace.files.copy_folder import CopyFolder, copy_folder, copy_home
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.trees import temporary_tree
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import CopyReport

from .git_view import GitView
from .lock_files import locked, save_json
from .starts import CopyStart, repository_for

T = TypeVar("T")


class WithStore(Protocol):
    """Runs a function under the workspace's lock, and waits for it."""

    def __call__(self, action: Callable[[Store], T], /) -> T: ...


class CopyRecord(TypedDict):
    openings: dict[str, str]  # notices by key, as is the next, so that asking again gives the same answer
    reports: dict[str, CopyReport]
    latest: str  # the key of the latest of those
    landing: str  # the key of a merge that may have reached the workspace, and has no report yet
    branch: str  # of its unmerged work
    branch_commit: str  # what Retinue last put there
    notes: list[str]  # on what this task left besides its work
    output: list[str]  # the ignored paths that have been set aside


class Inheritance(TypedDict):
    """What a copy took over from the one that it replaced."""

    unresolved: list[str]  # conflicts that were left for its agent
    older_base: list[str]  # paths whose versions before the work are in `base/`, not in the start


@dataclass(frozen=True)
class Copy:
    workspace: Folder
    state: Path  # the workspace's
    name: str
    with_store: WithStore

    @property
    def home(self) -> Path:
        return copy_home(self.state, self.name)

    @property
    def output(self) -> Path:
        return self.state / "output" / self.name

    @property
    def open_marker(self) -> Path:
        """Exists while its agent may work in it."""
        return self.home / "open"

    @property
    def stop_marker(self) -> Path:
        """Exists once its agent has been stopped, so its work can be dropped even if shelving fails."""
        return self.home / "stopped"

    def is_at_work(self) -> bool:
        return self.open_marker.exists() and not self.stop_marker.exists()

    def exists(self) -> bool:
        return (self.home / "inheritance.json").exists()  # the last part to be written

    def named(self, name: str) -> "Copy":
        return replace(self, name=name)

    def successor(self) -> "Copy":
        """The copy that is being made to take this one's place."""
        return self.named(f"{self.name}.next")

    def for_checks(self) -> "Copy":
        """The scratch copy in which this one's agent runs checks."""
        return self.named(f"{self.name}.check")

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.record_file.with_suffix(".lock"))

    def folder(self) -> CopyFolder:
        if isinstance(folder := copy_folder(self.workspace, self.state, self.name), CopyFolder):
            return folder
        raise WorkspaceError("The private copy is gone from Retinue's data folder.")

    def start(self) -> CopyStart:
        return CopyStart(self.home / "start")

    def own_branch(self) -> str:
        return self.start().branch_for(self.name)

    def inheritance(self) -> Inheritance:
        return json.loads((self.home / "inheritance.json").read_bytes())

    @property
    def record_file(self) -> Path:
        return self.state / "copy-records" / f"{self.name}.json"

    def record(self) -> CopyRecord:
        with suppress(FileNotFoundError):
            return json.loads(self.record_file.read_bytes())
        return CopyRecord(
            openings={}, reports={}, latest="", landing="", branch="", branch_commit="", notes=[], output=[]
        )

    def update_record(self, **fields: Any) -> None:
        save_json(self.record_file, {**self.record(), **fields})

    def git(self, scratch: Path, folder: Folder | None = None) -> GitView:
        """Git on this copy, or on `folder`, with the start's repository, which no agent can change."""
        start, git_folder = self.start(), scratch / "git"
        if not git_folder.exists():
            shutil.copytree(start.path / "git", git_folder, symlinks=True, ignore=lambda *_: ["hooks"])
        repository = repository_for(self.workspace)
        return GitView(folder or self.folder(), repository, self.state, git_folder, (start.path / "history",))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for one operation. What a crash leaves of it goes with the copy's record."""
        (parent := self.state / "copy-records" / f"{self.name}.scratch").mkdir(parents=True, exist_ok=True)
        with temporary_tree(parent) as folder:
            yield folder
