"""What the workspace tools cost in a repository of 10,000 files: python -m tests.workspace.benchmark"""

import asyncio
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import uvloop

from sessions_app.workspace.operations.surveying import warm_up
from tests.workspace.support import Operations


def make_repository(root, files):
    root.mkdir()
    (root / ".gitignore").write_text("*.log\n")
    for number in range(files):
        file = root / f"package{number // 500}/module{number // 20}/file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" + "# padding\n" * 200)
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)


async def measure(name, action, times):
    seconds = []
    for _ in range(times):
        start = time.perf_counter()
        await action()
        seconds.append(time.perf_counter() - start)
    print(f"{name:<42}{statistics.median(seconds) * 1000:9.3f} ms")


async def main(base):
    make_repository(base / "large", 10_000)
    workspace = Operations(base / "large", base / "state")
    warm_up()

    def call(tool, access="READ_WRITE", **arguments):
        async def action():
            key = uuid.uuid4().hex
            outcome = await workspace.call(
                key=key, author="a", tool=tool, arguments=arguments, access=access, seen={}
            )
            assert not outcome["failed"], outcome["text"]

        return action

    nothing = call("shell", command="true")
    await measure("read_file, 2 KB", call("read_file", path="package0/module0/file0.py"), 5000)
    await measure("grep", call("grep", pattern="value = 42$"), 10)
    await measure("glob", call("glob", pattern="**/file4?.py"), 10)
    await measure("first command, which takes the snapshot", nothing, 1)
    await measure("`true`, untracked (READ_ONLY)", call("shell", "READ_ONLY", command="true"), 40)
    await measure("`true`, tracked", nothing, 40)
    await measure("a command that changes a file", call("shell", command="echo >> notes.txt"), 20)
    await measure("30 of `true` at once", lambda: asyncio.gather(*(nothing() for _ in range(30))), 5)
    await measure("edit_file", call("edit_file", path=".gitignore", old_string="*", new_string="a*"), 40)
    await measure("making a private copy", lambda: workspace.isolate(copy=uuid.uuid4().hex), 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(main(Path(folder)))
