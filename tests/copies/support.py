"""Short ways to close a copy, and to look at what is left."""

import base64
import uuid


async def merge(team, name="c", key=None, **options):
    return await team.workspace.merge(key=key or uuid.uuid4().hex, author=name, copy=name, **options)


async def merged(team, name="c"):
    """The notes of a merge that must succeed."""
    report = await merge(team, name)
    assert report["merge"] == {"state": "MERGED", "branch": None, "conflicts": []}, report
    return " ".join(report["notes"])


async def decide(team, decision, name="c"):
    key = uuid.uuid4().hex
    return await team.workspace.decide_on_work(key=key, author=name, copy=name, decision=decision)


async def follow_up(team, name="c"):
    return await team.workspace.isolate(copy=name, key=uuid.uuid4().hex)


async def patch_of(team, name="c"):
    return base64.b64decode(await team.workspace.unmerged_patch(copy=name))


async def run(agent, command):
    """The output of a command that must succeed."""
    said = await agent.shell(command)
    assert said.endswith("[exit code 0]"), said
    return said.removesuffix("[exit code 0]")


def copies(team):
    return list(team.data.glob("state/*/private/*"))


def branches(team):
    return team.git("branch", "--list", "retinue*", "--format=%(refname:short)").split()
