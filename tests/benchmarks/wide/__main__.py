"""Times Retinue where it is wide: many sessions, sockets, rows and files."""

import argparse
import json

import uvloop

from tests.benchmarks.bench import RETINUES, raise_file_limit, stage

from . import crowds, features, file_changes, interfaces, streams
from .load_model import load_models

CASES = {
    case.__name__: case
    for case in (
        interfaces.commands,
        interfaces.lists,
        interfaces.repository,
        features.history,
        features.sessions,
        features.attachments,
        features.approvals,
        features.processes,
        features.workflow,
        file_changes.changes,
        crowds.fairness,
        streams.watchers,
        streams.shared_watchers,
        crowds.parked,
    )
}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=RETINUES, default=RETINUES[:1])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10], help="times the usual size")
    options = parser.parse_args()
    raise_file_limit()
    for scale in options.scales:
        for case in options.cases:
            for name in options.systems:
                async with stage(name) as (system, model), load_models(system.client.server):
                    await system.socket.close()  # it would be sent all the news
                    figures = await CASES[case](system, model, scale)
                rounded = {figure: round(value, 1) for figure, value in figures.items()}
                print(json.dumps({"case": case, "system": name, "scale": scale} | rounded), flush=True)


uvloop.run(main())
