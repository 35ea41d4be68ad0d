"""Times Retinue beside Codex and opencode, on subagents that edit Django's source, in one run."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web

from config.processes.embedded_redis import redis_command
from sessions_app.workspace.operations.surveying import warm_up

from .agents import SYSTEMS
from .director import Director
from .work import edits_in

FETCHED = Path(__file__).parents[3] / ".venv-coding"
PEERS, DJANGO = ["@openai/codex@0.177", "opencode-ai@1.19"], "5.2.7"
# The figure, Retinue's system, what it is compared with, and the most that it may be, by children.
TARGETS = [
    ("overhead_s", "retinue", "codex", {4: 0.4, 40: 0.15}),
    ("whole_s", "retinue", "codex", {4: 1.0}),
    ("overhead_s", "retinue-isolated", "git-worktree", {4: 0.5, 40: 0.2}),
]


def fetch():
    """Return a git repository of Django's source, after installing it and the peers if need be."""
    repository = FETCHED / f"django-{DJANGO}"
    if not (repository / ".git").exists():
        FETCHED.mkdir(exist_ok=True)
        steps = [
            f"npm install --silent --prefix . {' '.join(PEERS)}",
            f"{sys.executable} -m pip download --quiet --no-deps --no-binary django django=={DJANGO}",
            f"tar -xf django-{DJANGO}.tar.gz --no-same-owner && cd {repository} && git init -q && git add -A",
            "git -c user.name=bench -c user.email=bench@localhost commit -qm Django",
        ]
        subprocess.run(" && ".join(steps), shell=True, cwd=FETCHED, check=True)
    return repository


async def run_once(agent, director, url):
    subprocess.run(["git", "checkout", "-q", "."], cwd=agent.repository, check=True)
    director.direct(agent)
    command, variables = agent.launch(url)
    variables |= {"PATH": "/usr/bin:/bin", "HOME": str(agent.home), "LANG": "C.UTF-8"}
    began = time.monotonic()
    with (log := agent.home / "log").open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = await asyncio.create_subprocess_exec(
            *command, env=variables, cwd=agent.repository, **streams
        )
    assert await process.wait() == 0, log.read_text()[-2000:]
    whole = time.monotonic() - began
    assert all(edit.new in (agent.repository / edit.path).read_text() for edit in agent.edits), (
        "an edit is lost"
    )
    if not agent.uses_model:
        return {"whole_s": whole, "work_s": whole}
    assert director.saw_own_diff == set(agent.edits), "a child did not see its own diff"
    return {"whole_s": whole, "work_s": director.parent_asked_at[-1] - director.parent_asked_at[0]}


async def measure(system, repository, edits, repeat, director, url):
    """The median of each figure, in a home folder that a run with one child has warmed."""
    with tempfile.TemporaryDirectory(dir=FETCHED) as home:
        runs = [
            await run_once(system(repository, own, FETCHED, Path(home)), director, url)
            for own in (edits[:1], *[edits] * repeat)
        ]
    return {figure: statistics.median(run[figure] for run in runs[1:]) for figure in runs[0]}


async def compare(options, repository):
    director, results = Director(), {}
    await (server := web.AppRunner(director.application(), access_log=None)).setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{server.addresses[0][1]}/v1"
    subprocess.run(["git", "checkout", "-q", "."], cwd=repository, check=True)
    for edits in [edits_in(repository, children) for children in options.children]:
        for name in dict.fromkeys(["floor", *options.systems]):
            figures = await measure(SYSTEMS[name], repository, edits, options.repeat, director, url)
            results[name, len(edits)] = figures
            figures["overhead_s"] = figures["work_s"] - results["floor", len(edits)]["work_s"]
            rounded = {figure: round(value, 2) for figure, value in figures.items()}
            print(json.dumps({"system": name, "children": len(edits)} | rounded), flush=True)
    await server.cleanup()
    for figure, ours, theirs, targets in TARGETS:
        for children, most in targets.items():
            if {(ours, children), (theirs, children)} <= results.keys():
                share = results[ours, children][figure] / results[theirs, children][figure]
                verdict = "meets" if share <= most else "MISSES"
                print(f"{figure} of {ours} / {theirs}, {children} children: {share:.2f}, {verdict} {most}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.coding", description=__doc__)
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--children", nargs="+", type=int, default=[4, 40])
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    repository = fetch()
    if "BENCH_HAS_OWN_NETWORK" not in os.environ:  # so that no peer can wait for a server of its maker's
        redis_command()
        warm_up()
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        command = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {"BENCH_HAS_OWN_NETWORK": "1"})
    asyncio.run(compare(options, repository))


main()
