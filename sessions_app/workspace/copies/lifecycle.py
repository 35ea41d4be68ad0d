"""Private copies of a git workspace: making one, merging it back, or keeping its work on a branch.

A copy of a whole repository is one of its own that borrows the workspace's objects, so nothing done
in it can touch the user's index, branches or stash. A copy exists from when its fact is stored, whatever
is on disk.
"""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.versions import ABSENT, as_file, is_folder, mode_of
from sessions_app.workspace.git import mounts, plumbing
from sessions_app.workspace.git.repositories import Repository
from sessions_app.workspace.tracking import edit_log, plans, scans
from sessions_app.workspace.tracking.edit_log import Step
from sessions_app.workspace.tracking.snapshot import Snapshot, stored_versions
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types.merges import Merge

from . import branches


def remove_tree(path: str | Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path):  # tools such as Go leave read-only folders
        for parent, folders, _ in os.walk(path):
            for inner in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(inner):
                    with suppress(OSError):
                        os.chmod(inner, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def exists(store: Store, copy: Folder) -> bool:
    return store.fact(f"copy {copy.copy}") is not None and os.path.isdir(copy.path)


def is_ready(copy: Folder) -> bool:
    """Like `exists`, but with no need for the lock."""
    return os.path.exists(f"{copy.path} ready") and os.path.isdir(copy.path)


def make(store: Store, original: Snapshot, copy: Folder) -> None:
    if not exists(store, copy):
        _make(store, original, copy)
    Path(f"{copy.path} ready").touch()


def _make(store: Store, original: Snapshot, copy: Folder) -> None:
    source = original.folder
    repository = branches.repository_for(source)
    remove(store, copy)
    scans.scan(store, original)
    os.makedirs(copy.path)
    versions = stored_versions(store, "")
    for path, version in sorted(versions.items()):
        if all(is_folder(versions.get(parent, ABSENT)) for parent in parents(path)):
            with suppress(PermissionError):  # the child could not have read it in the workspace either
                _copy_entry(store, source, path, version, os.path.join(copy.path, path))
    head = plumbing.commit_of(repository.top, "HEAD")
    if not repository.prefix:  # the history would show a subfolder's agent the folders beside it
        _make_repository(copy, repository, head)
    Snapshot(copy).refresh(store)
    rows = [
        (_base(copy), os.fsencode(path), version)
        for path, version in stored_versions(store, copy.copy).items()
    ]
    store.sql_many("INSERT INTO files VALUES (?, ?, NULL, ?)", rows)
    store.set_fact(f"copy {copy.copy}", head)
    store.commit()


def _base(copy: Folder) -> str:
    """The name under which the copy's first state is stored."""
    return f"{copy.copy}/base"


def _copy_entry(store: Store, source: Folder, path: str, version: str, target: str) -> None:
    mode, content = mode_of(version), store.content(version)
    if stat.S_ISLNK(mode):
        os.symlink(content or source.read_link(path), target)
        return
    if is_folder(version):
        os.mkdir(target)
        mode |= stat.S_IRWXU
    elif content is not None:
        Path(target).write_bytes(content)
    else:
        with open(source.open(path), "rb") as large, open(target, "wb") as file:
            shutil.copyfileobj(large, file)
    os.chmod(target, stat.S_IMODE(mode))


def _make_repository(copy: Folder, repository: Repository, head: str) -> None:
    common = Folder(repository.common, repository.common)
    own, objects = Path(copy.path, ".git"), mounts.borrowed_objects(copy)
    objects.unlink(missing_ok=True)
    objects.symlink_to(f"{common.path}/objects")
    object_format = "sha256" if len(head) == 64 else "sha1"
    branch = branches.name_for(repository.top, copy)
    plumbing.run(
        copy,
        "--work-tree=.",
        "init",
        "--template=",
        f"--object-format={object_format}",
        "-b",
        branch,
        writes=True,
    )
    (own / "config").write_text(
        f"[core]\nrepositoryformatversion = 1\nbare = false\n[extensions]\nobjectformat = {object_format}\n"
    )
    (own / "objects/info/alternates").write_text(f"{objects}\n")
    (own / "info").mkdir(exist_ok=True)
    for name in ("shallow", "info/exclude"):
        if content := common.read(name, 1 << 24):
            (own / name).write_bytes(content)
    if head:
        names = ["--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"]
        (own / "packed-refs").write_bytes(plumbing.run(repository.top, "for-each-ref", *names))
        plumbing.run(copy, "update-ref", "HEAD", head, writes=True)
        plumbing.run(copy, "read-tree", head, writes=True)


def _work(store: Store, snapshot: Snapshot) -> dict[str, Step]:
    copy = snapshot.folder
    scans.scan(store, snapshot)
    base, now = stored_versions(store, _base(copy)), stored_versions(store, copy.copy)
    edited = {edit.path for edit in edit_log.select(store, "copy = ?", copy.copy)}
    for path in (base.keys() | edited) - now.keys():  # deleted, or ignored by now
        now[path] = store.capture(copy, path)
    return {
        path: (base.get(path, ABSENT), after)
        for path, after in now.items()
        if base.get(path, ABSENT) != after
    }


def merge(store: Store, original: Snapshot, snapshot: Snapshot, author: str, key: str) -> Merge:
    folder, copy, fact = original.folder, snapshot.folder, f"merge {author} {key}"
    if saved := store.fact(fact):
        if store.fact(f"copy {copy.copy}") is None:  # else it is a follow-up's
            remove(store, copy)
        return json.loads(saved)

    def close(plan: plans.Plan, result: Merge) -> Merge:
        plan.credit(author, key)
        plan.facts = {fact: json.dumps(result), f"copy {copy.copy}": None}
        plans.carry_out(store, folder, plan)
        remove(store, copy)
        return result

    work = _work(store, snapshot) if exists(store, copy) else {}
    Path(f"{copy.path} ready").unlink(missing_ok=True)
    scans.scan_if_busy(store, original)
    plan, conflicts = _merged(store, folder, work)
    if not conflicts:
        try:
            return close(plan, {"conflicts": [], "branch": ""})
        except plans.Blocked as error:
            conflicts = {error.path}
    branch = branches.keep(store, folder, copy, work)
    return close(plans.Plan(""), {"conflicts": sorted(map(shown, conflicts)), "branch": branch})


def _merged(store: Store, folder: Folder, work: dict[str, Step]) -> tuple[plans.Plan, set[str]]:
    plan, conflicts = plans.Plan(""), set()
    for path, (base, theirs) in work.items():
        ours = store.capture(folder, path)
        merged = store.merge(base, ours, theirs)
        if merged is None and not any(map(as_file, (base, ours, theirs))):
            continue  # folders that differ only in mode
        if merged is None or folder.hides(path) or (merged != ours and store.content(merged) is None):
            conflicts.add(path)
        elif merged != ours:
            plan.steps[path] = (ours, merged)
    for path, (ours, merged) in list(plan.steps.items()):
        for parent in parents(path) if merged else []:
            above = plan.steps[parent][1] if parent in plan.steps else store.capture(folder, parent)
            if as_file(above):
                conflicts.add(path)
        if is_folder(ours) and not is_folder(merged) and not _is_emptied(folder, path, plan.steps):
            if merged:
                conflicts.add(path)
            del plan.steps[path]
    plan.add_missing_folders(folder)
    return plan, conflicts


def _is_emptied(folder: Folder, path: str, steps: dict[str, Step]) -> bool:
    for inner in (f"{path}/{name}" for name in folder.names(path)):
        if inner not in steps or steps[inner][1]:
            return False
        if is_folder(steps[inner][0]) and not _is_emptied(folder, inner, steps):
            return False
    return True


def shelve(store: Store, folder: Folder, snapshot: Snapshot) -> str:
    copy = snapshot.folder
    if exists(store, copy):
        work = _work(store, snapshot)
        if any(as_file(before) != as_file(after) for before, after in work.values()):
            branches.keep(store, folder, copy, work)
    remove(store, copy)
    return store.fact(f"branch {copy.copy}") or ""


def remove(store: Store, copy: Folder) -> None:
    Path(f"{copy.path} ready").unlink(missing_ok=True)
    for name in ("copy", "snapshot"):
        store.set_fact(f"{name} {copy.copy}", None)
    for table in ("files", "written", "edits"):
        store.sql(f"DELETE FROM {table} WHERE copy IN (?, ?)", [copy.copy, _base(copy)])
    store.commit()
    remove_tree(copy.path)


def forget(store: Store, copy: Folder, author: str) -> None:
    store.sql("DELETE FROM facts WHERE instr(name, ?) = 1", [f"merge {author} "])
    store.set_fact(f"branch {copy.copy}", None)
    remove(store, copy)
