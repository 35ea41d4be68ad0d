"""Replays merges from real histories through a private copy, and compares each result with git's.

    python -m tests.copies.real_merges FIRST:END REPOSITORY...

The copy starts at the merge base and gets the second parent's files, while the workspace moves
on to the first parent. Merges in which a file differs from both parents come first. Those that have not
exactly one base, in which a side made no change, or that move a submodule, are passed over.
"""

import asyncio
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.workspace.support import Team


def git(folder: Path | str, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True, errors="replace")


def merges_in(repository: str) -> Iterator[tuple[bool, str, str, str]]:
    """For each merge: whether a file differs from both parents, the repository, and the parents."""
    log = git(repository, "log", "--min-parents=2", "--max-parents=2", "-c", "--name-only", "--format=%x00%P")
    for entry in log.stdout.split("\0")[1:]:
        ours, theirs, *combined = entry.split()
        yield bool(combined), repository, ours, theirs


async def replay(team: Team, name: str, ours: str, theirs: str) -> str:
    base, *others = git(team.root, "merge-base", "--all", ours, theirs).stdout.split() or [ours]
    changed = git(team.root, "diff-tree", "-r", base, theirs).stdout
    if others or base == ours or not changed or "160000" in changed:  # a submodule's commit is not a file
        return "passed over"
    team.git("checkout", "-qf", base)
    team.git("clean", "-qffdx")
    command = {"command": f"git read-tree -u --reset {theirs}"}
    call = {"key": name, "author": name, "copy": name, "access": "READ_WRITE", "seen": {}}
    outcome = await team.workspace.call(tool="shell", arguments=command, **call)
    assert outcome.get("exit_code") == 0, outcome["text"]
    team.git("checkout", "-qf", ours)
    state = (await team.workspace.merge(key=name, author=name, copy=name))["merge"]["state"]
    expected = git(team.root, "merge-tree", "--write-tree", ours, theirs)
    team.git("add", "-Af")
    tree = team.git("write-tree").strip()
    if state == "CONFLICT":
        await team.workspace.decide_on_work(key=f"{name}-drop", author=name, copy=name, decision="drop")
        if not git(team.root, "diff-tree", "--quiet", ours, tree).returncode:
            return "both conflict" if expected.returncode else "only ours conflicts"
    elif not expected.returncode and expected.stdout.strip() == tree:
        return "git's result"
    return "A THIRD THING"


async def main(numbers: slice, repositories: list[str]) -> None:
    found = [merge for repository in repositories for merge in merges_in(repository)]
    chosen = sorted(found, key=lambda merge: not merge[0])[numbers]
    print(len(chosen), "merges, of which", sum(merge[0] for merge in chosen), "overlap", flush=True)
    results: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        teams = {}
        for number, repository in enumerate(repositories):
            teams[repository] = team = Team(Path(scratch, str(number)))
            team.git("clone", "-q", "--no-hardlinks", "--no-checkout", repository, ".")
        for number, (_, repository, *commits) in enumerate(chosen):
            results[result := await replay(teams[repository], f"c{number}", *commits)] += 1
            if result not in ("git's result", "both conflict", "passed over") or number % 20 == 0:
                print(number, result, repository, *commits, dict(results), flush=True)
    print(dict(results))


if __name__ == "__main__":
    asyncio.run(main(slice(*map(int, sys.argv[1].split(":"))), sys.argv[2:]))
