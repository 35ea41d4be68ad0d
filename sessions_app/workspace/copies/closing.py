"""Deciding what becomes of a copy's work: it is merged, kept for later, or dropped."""

from functools import partial

from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.tracking.plans import Blocked
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, Decision, report_of

from . import (
    branches,
    conflicts,
    copy_work,
    landing,
    leftovers,
    making,
    old_copies,
    start_repository,
    starts,
    three_way,
    unmerged,
)
from .copy_work import CopyWork
from .handles import Copy
from .landing import Landing, Overtaken
from .listings import WorkspaceListing
from .lock_files import locked
from .three_way import Merged

MOST_ATTEMPTS = 5
MOST_CONFLICTS_LISTED = 1000
UNRESOLVED = "It left conflicts unresolved."


def close(copy: Copy, key: str, author: str, decision: Decision, *, by_its_agent: bool) -> CopyReport:
    """Carry out a decision once for its key. Unless it is `by_its_agent`, it is on work that was kept."""
    with copy.lock():
        making.finish_replacing(copy)
        old_copies.convert(copy, starts.last_begun(copy.state), key, author)
        recover(copy, author)
        if decision == "shelve" and copy.exists():
            copy.stop_marker.touch()
        report = _report_for(copy, key, by_its_agent=by_its_agent) or _decide(copy, key, author, decision)
        tidy(copy)
        if not copy.exists():
            report["changes"] = copy.with_store(lambda store: landing.changes_of(store, author, copy.name))
        return report


def _report_for(copy: Copy, key: str, *, by_its_agent: bool) -> CopyReport | None:
    """The report to give if there is nothing left to decide."""
    record, is_open = copy.record(), copy.open_marker.exists()
    last = record["reports"].get(record["latest"])
    if key in record["reports"]:
        return record["reports"][key]
    if by_its_agent:  # a cancel or a merge may have closed its task already
        return None if is_open else last or report_of("UNCHANGED")
    if copy.is_at_work():
        raise WorkspaceError("It is still at work.")
    if not (copy.exists() or last):
        raise WorkspaceError("It has no unmerged work any more.")
    return None if copy.exists() else last


def recover(copy: Copy, author: str) -> None:
    """Report a merge that reached the workspace just before a crash, and finish tidying up."""
    key = copy.record()["landing"]
    if key and copy.with_store(lambda store: landing.has_landed(store, author, key)):
        conclude(copy, key, report_of("MERGED"))
    tidy(copy)


def was_merged(copy: Copy, key: str, author: str) -> bool:
    """Whether the merge with this key has happened. If so, a copy made since then is not needed."""
    with copy.lock():
        recover(copy, author)
        if has_report := key in copy.record()["reports"]:
            copy.update_record(latest=key)
        return has_report


def conclude(copy: Copy, key: str, report: CopyReport) -> CopyReport:
    """Save a report. `tidy` then acts on it."""
    record = copy.record()
    report["notes"] = [*record["notes"], *report["notes"]]
    copy.update_record(reports=record["reports"] | {key: report}, latest=key, landing="")
    return report


def tidy(copy: Copy) -> None:
    """Close the copy if its latest step was a report, and remove it unless its work awaits a decision."""
    record = copy.record()
    if report := record["reports"].get(record["latest"]):
        copy.open_marker.unlink(missing_ok=True)
        if report["merge"]["state"] not in AWAITING_DECISION:
            branches.delete_work_branch(copy)
            making.remove(copy)
            making.remove(copy.for_checks())  # which a crash may have left


def _decide(copy: Copy, key: str, author: str, decision: Decision) -> CopyReport:
    if decision == "drop":
        return conclude(copy, key, report_of("DROPPED", notes=unmerged.save_before_drop(copy)))
    with copy.scratch() as scratch:
        work, was_open = copy_work.find(copy, scratch), copy.open_marker.exists()
        if was_open:
            leftovers.set_aside(work)
        if not work:
            report = report_of("UNCHANGED")
        elif decision in ("hold", "shelve"):
            report = report_of("HELD" if decision == "hold" else "SHELVED")
        elif decision == "keep":
            report = _as_it_stands(work)
        else:
            report = _merge(work, key, author, with_markers=decision == "merge_with_markers")
        if report["merge"]["state"] in AWAITING_DECISION:
            _keep(work, report, is_new=was_open)
            report["changes"] = copy.with_store(lambda store: unmerged.changes(store, work, author))
    return conclude(copy, key, report)


def _as_it_stands(work: CopyWork) -> CopyReport:
    """Report on kept work without merging it. A conflict that has gone leaves it held."""
    if marked := conflicts.unresolved(work):
        return _conflict(marked, [UNRESOLVED])
    if (merged := _merged_with_workspace(work)).conflicts:
        return _conflict(merged.conflicts, []) | {"hunks": merged.hunks}
    return report_of("SHELVED" if work.copy.stop_marker.exists() else "HELD")


def _merged_with_workspace(work: CopyWork) -> Merged:
    return three_way.merge(work, work.copy.workspace, lambda: list_workspace(work).source_files())


def _merge(work: CopyWork, key: str, author: str, *, with_markers: bool) -> CopyReport:
    copy, marked = work.copy, conflicts.unresolved(work)
    if marked and not with_markers:
        return _conflict(marked, [UNRESOLVED])
    copy.update_record(landing=key)
    for attempts_left in reversed(range(MOST_ATTEMPTS)):
        merged = _merged_with_workspace(work)
        if merged.conflicts and not with_markers:
            return _conflict(merged.conflicts, []) | {"hunks": merged.hunks}
        left = [*marked, *conflicts.mark(work, merged, copy.workspace)] if with_markers else []
        try:
            land(copy, [Landing(author, key, merged)])
            break
        except Blocked as error:
            if not (attempts_left and isinstance(error, Overtaken)):
                return _conflict([error.path], [str(error)])
    notes = [f"Conflicts are left to resolve in: {leftovers.listed(left)}."] * bool(left)
    return report_of("MERGED", notes=notes)


def land(copy: Copy, landings: list[Landing]) -> None:
    """Write to the workspace while no start is being taken."""
    with locked(starts.lock_of(copy.state)):
        copy.with_store(lambda store: landing.land(store, copy.workspace, landings))


def list_workspace(work: CopyWork) -> WorkspaceListing:
    view = work.copy.git(work.scratch, work.copy.workspace)
    return WorkspaceListing(view.folder, partial(start_repository.ignored_in, view), sources_only=True)


def _keep(work: CopyWork, report: CopyReport, *, is_new: bool) -> None:
    """Put the work on its branch. If that fails the copy still has it, and it can be merged from there."""
    report["merge"]["branch"] = work.copy.record()["branch"] or None
    if is_new or not report["merge"]["branch"]:
        try:
            report["merge"]["branch"], left_out = branches.keep_work(work)
        except WorkspaceError as error:
            report["merge"]["branch"], left_out = None, []
            report["notes"].append(f"Its work is kept, but could not be put on a branch: {error}")
        if left_out:
            report["notes"].append(
                f"These changes are kept, but not on the branch: {leftovers.listed(left_out)}."
            )


def _conflict(paths: list[str], notes: list[str]) -> CopyReport:
    return report_of("CONFLICT", [shown(path) for path in paths[:MOST_CONFLICTS_LISTED]], notes)


def forget(copy: Copy, author: str) -> None:
    """Remove all that is left of a copy in the data folder. Its branches are the user's, and stay."""
    with copy.lock():
        making.remove(copy)
        making.remove(copy.for_checks())
        old_copies.remove(copy, author)
        copy.with_store(lambda store: landing.forget(store, author))
        for path in (
            copy.output,
            *(copy.record_file.with_suffix(end) for end in (".json", ".scratch", ".checks", ".lock")),
        ):
            remove_tree(path)
