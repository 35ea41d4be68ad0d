"""Times Retinue beside its peers on the same workloads, in one run, and checks the targets.

`retinue` is the embedded default. `retinue-postgres` uses PostgreSQL and a separate Redis.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import venv
from pathlib import Path

from .bench import RETINUES, measure, raise_file_limit
from .peer import DRIVERS, PEERS
from .targets import verdicts
from .workloads import OWN_WORKLOADS, WORKLOADS

PEER_ENVIRONMENT = Path(__file__).parents[2] / ".venv-peers"


def install_peers() -> Path:
    python, wanted = PEER_ENVIRONMENT / "bin" / "python", DRIVERS / "requirements.txt"
    installed = PEER_ENVIRONMENT / wanted.name
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing the peers into {PEER_ENVIRONMENT}", file=sys.stderr)
        venv.create(PEER_ENVIRONMENT, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    usual = [*RETINUES, "langgraph", "agents-sdk"]
    parser.add_argument("--systems", nargs="+", choices=[*RETINUES, *PEERS], default=usual)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS | OWN_WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run")
    options = parser.parse_args()
    raise_file_limit()
    peer_python = install_peers() if PEERS.keys() & options.systems else None
    results = {}
    for workload in options.workloads:
        for name in options.systems:
            row: dict[str, object] = {"workload": workload, "system": name}
            try:
                results[workload, name] = await measure(
                    name, workload, options.repeat, options.limit, peer_python
                )
                row |= results[workload, name]
            except (TimeoutError, AssertionError, RuntimeError) as error:
                row["failed"] = str(error) or f"over {options.limit} s"
            print(json.dumps(row), flush=True)
    print("", *verdicts(results), sep="\n")


asyncio.run(main())
