"""Runs Retinue under faults (`faults`), or for long (`leaks`). docs/reliability.md says what is checked."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from config.processes.supervisor import raise_open_file_limit

from . import leaks
from .network import enter_own_network
from .storm import Storm


async def run(options, folder):
    if options.what == "leaks":
        return leaks.report(await leaks.measure(folder, options.seed, options.executions or 50_000))
    storm = Storm(folder, options.seed)
    await storm.run(
        options.executions or 10_000, options.faults, options.seconds, options.workers, options.network
    )
    return storm.report()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("what", nargs="?", choices=["faults", "leaks"], default="faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--executions", type=int, help="default: 10,000, or 50,000 for leaks")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=540, help="over which work and faults are spread")
    parser.add_argument("--workers", type=int, default=4)
    partitions = "partitions and dropped packets, which need root, iproute2 and nftables (default: on)"
    parser.add_argument("--network", action=argparse.BooleanOptionalAction, default=True, help=partitions)
    options = parser.parse_args()
    if options.what == "faults" and options.network:
        if os.geteuid():
            parser.error("network faults need root: run it as root, or give --no-network")
        enter_own_network()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    raise_open_file_limit()
    folder, began = Path(tempfile.mkdtemp(prefix="retinue-chaos-")).resolve(), time.monotonic()
    print(f"Seed {options.seed}. The logs are in {folder}, and are kept if the run fails.", flush=True)
    passed = asyncio.run(run(options, folder))
    print(f"\n{'Passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s.")
    if not passed:
        sys.exit(1)
    shutil.rmtree(folder)


main()
