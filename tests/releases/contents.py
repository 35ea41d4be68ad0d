"""What each release's data folder holds."""

import asyncio

from tests.support.scripts import held

from . import scenario, scenario_since_0_2

FIRST = [
    scenario.ParkedParent,
    scenario.OpenApproval,
    scenario.CopyAtWork,
    scenario.CommandCutShort,
    scenario.StoredModel,
]
CONTENTS = {
    "0.1.0": FIRST,
    "0.2.0": [
        *FIRST,
        scenario_since_0_2.WorkflowInFlight,
        scenario_since_0_2.BackgroundProcess,
        scenario_since_0_2.HeldCopy,
        scenario_since_0_2.Rewound,
        scenario_since_0_2.Attachments,
        scenario_since_0_2.Indexed,
        scenario_since_0_2.Identities,
    ],
}


async def leave_in_flight(release, model, api):
    """Start that release's server, bring all its work to the recorded state, and kill it."""
    gates = held(model)
    try:
        await api.server.start()
        await asyncio.gather(*[kind(model, gates, api).begin() for kind in CONTENTS[release]])
    finally:
        await api.server.crash()


async def finish_all(release, model, api):
    """Start today's server on what that release left, and check how each piece of work ends."""
    gates = held(model)
    gates.default_factory = _open_gate
    works = [kind(model, gates, api) for kind in CONTENTS[release]]
    try:
        await api.server.start()
        for work in works:
            await work.find()
            await work.finish()
    finally:
        await api.server.crash()
    assert "Traceback" not in api.server.log.read_text()


def _open_gate():
    gate = asyncio.Event()
    gate.set()
    return gate
