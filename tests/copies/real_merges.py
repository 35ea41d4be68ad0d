"""Replays merges from real histories through a private copy, and compares each result with git's.

    python -m tests.copies.real_merges FIRST:END REPOSITORY...

The copy starts at the merge base and gets the second parent's files, while the workspace moves
on to the first parent. Merges in which both sides changed the same file come first.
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


def merges_in(repository: str) -> Iterator[tuple[bool, str, str, str, str]]:
    """Where both sides made changes: whether those overlap, the repository, the base and the parents."""
    for line in git(
        repository, "rev-list", "--min-parents=2", "--max-parents=2", "--parents", "HEAD"
    ).stdout.splitlines():
        _, ours, theirs = line.split()
        bases = git(repository, "merge-base", "--all", ours, theirs).stdout.split()
        if len(bases) == 1 and bases[0] not in (ours, theirs):
            diffs = [git(repository, "diff-tree", "-r", bases[0], side).stdout for side in (ours, theirs)]
            names = [{entry.partition("\t")[2] for entry in diff.splitlines()} for diff in diffs]
            if all(names) and "160000" not in diffs[1]:  # a submodule's commit is not a file
                yield not names[0].isdisjoint(names[1]), repository, bases[0], ours, theirs


async def replay(team: Team, name: str, base: str, ours: str, theirs: str) -> str:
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
            if result not in ("git's result", "both conflict") or number % 20 == 0:
                print(number, result, repository, *commits, dict(results), flush=True)
    print(dict(results))


if __name__ == "__main__":
    asyncio.run(main(slice(*map(int, sys.argv[1].split(":"))), sys.argv[2:]))
