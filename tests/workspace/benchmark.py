"""What the workspace tools cost in repositories of two sizes: python -m tests.workspace.benchmark"""

import resource
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import uvloop

from sessions_app.workspace.operations.surveying import warm_up
from tests.workspace.support import Operations

SIZES = (1_000, 100_000)


def make_repository(root, files):
    root.mkdir()
    (root / ".gitignore").write_text("*.log\n#\n")
    for number in range(files):
        file = root / f"package{number // 500}/module{number // 20}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number % 100}\n" + "# padding\n" * 200)
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)


def cpu_seconds():
    """Return the processor time of this process, its witness, and the commands that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    children = (sum(child.cpu_times()[:2]) for child in psutil.Process().children())
    return sum(usage.ru_utime + usage.ru_stime for usage in usages) + sum(children)


async def call(workspace, tool, access="READ_WRITE", **arguments):
    key = uuid.uuid4().hex
    outcome = await workspace.call(
        key=key, author="a", tool=tool, arguments=arguments, access=access, seen={}
    )
    assert not outcome["failed"], outcome["text"]


async def measure(name, roots, times, action, *, first=False):
    """Print the median time and mean processor time in each repository. With `first`, each starts afresh."""
    figures = []
    for root in roots:
        seconds, cpu = [], cpu_seconds()
        workspace = Operations(root, root.parent / "state")
        for _ in range(times):
            workspace = Operations(root, root.parent / uuid.uuid4().hex) if first else workspace
            start = time.perf_counter()
            await action(workspace)
            seconds.append(time.perf_counter() - start)
        figures += [statistics.median(seconds), (cpu_seconds() - cpu) / times]
    print(f"{name:<40}" + "".join(f"{figure * 1000:13.2f}" for figure in figures), flush=True)


async def main(base):
    roots = [base / str(files) for files in SIZES]
    for root, files in zip(roots, SIZES, strict=True):
        make_repository(root, files)
    warm_up()
    await call(Operations(roots[0], base / "warm"), "shell", command="true")
    print(f"{'Milliseconds, by number of files':<40}" + "".join(f"{n:>13,}{'CPU':>13}" for n in SIZES))

    def tool(name, *access, **arguments):
        return lambda workspace: call(workspace, name, *access, **arguments)

    change = tool("shell", command="echo >> notes.txt; echo >> ignored.log")
    edit = tool("edit_file", path=".gitignore", old_string="#", new_string="#a")
    await measure("first command, which changes two files", roots, 20, change, first=True)
    await measure("later such commands", roots, 20, change)
    await measure("first edit_file", roots, 20, edit, first=True)
    await measure("later edit_file", roots, 40, edit)
    await measure("`true`, untracked (READ_ONLY)", roots, 20, tool("shell", "READ_ONLY", command="true"))
    await measure("`true`, tracked", roots, 20, tool("shell", command="true"))
    await measure("read_file, 2 KB", roots, 1000, tool("read_file", path="package0/module0/file0.py"))
    await measure("grep", roots, 3, tool("grep", pattern="value = 420$"))
    await measure("glob", roots, 3, tool("glob", pattern="**/file4?.py"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(main(Path(folder)))
