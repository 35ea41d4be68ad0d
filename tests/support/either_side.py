"""Import `api` from here, and a module's tests run twice: on the server, and through a LOCAL runner."""

import os

import pytest

from tests.support.product import Client, kill, tree


class LocalClient(Client):
    """Starts LOCAL sessions."""

    async def start(self, prompt, **options):
        return await super().start(prompt, **{"execution_mode": "LOCAL"} | options)


@pytest.fixture(scope="module")
def runner(server, tokens, tmp_path_factory):
    """The data folder of a runner that serves every test's `workspace`, in the server's HOME and PATH."""
    data = tmp_path_factory.mktemp("runner")
    env = {name: server.env.get(name, os.environ[name]) for name in ("PATH", "HOME")}
    env |= {"RETINUE_TOKEN": tokens["admin"], "RETINUE_HOME": str(data)}
    served = str(tmp_path_factory.getbasetemp())
    process = server.launch("connect", server.url, "--workspace", served, "--allow-full", env=env)
    yield data
    kill(tree(process))


@pytest.fixture(params=["server", "runner"])
async def api(request, server, tokens, model, workspace, runner):
    """An admin, whose sessions open `workspace`. Its `data` is the data folder beside the files."""
    is_local = request.param == "runner"
    client = (LocalClient if is_local else Client)(server, tokens["admin"], workspace)
    client.data = runner if is_local else server.home
    yield client
    await client.close()
