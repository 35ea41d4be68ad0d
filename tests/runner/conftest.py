import asyncio
import os
import subprocess

import platformdirs
import pytest

from tests.support.product import COMMAND, eventually, kill, tree


class Runner:
    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("wb") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen([*COMMAND, "connect", *arguments], env=env, **options)

    @property
    def output(self):
        return self.log.read_text()

    async def connected(self, times=1):
        await eventually(lambda: self.output.count("Connected to") >= times)
        return self

    async def exit_code(self):
        return await asyncio.to_thread(self.process.wait, 15)

    async def crash(self):
        kill(tree(self.process))
        await self.exit_code()


@pytest.fixture
async def launch(tmp_path):
    """Starts `retinue connect`. Each `computer` has a home folder of its own."""
    runners = []

    def start(url, token, folder, *options, computer="laptop", **variables):
        (home := tmp_path / computer).mkdir(exist_ok=True)
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "RETINUE_TOKEN": token} | variables
        env["XDG_CACHE_HOME"] = str(platformdirs.user_cache_path())  # or each would fetch its programs
        log = tmp_path / f"runner{len(runners)}.log"
        runners.append(Runner([url, "--workspace", str(folder), *options], env, log))
        return runners[-1]

    yield start
    for runner in runners:
        await runner.crash()
        assert "Traceback" not in runner.output


@pytest.fixture
def connect(launch, member, workspace):
    """Starts one of `member`'s runners."""

    def start(*options, folder=workspace, url=member.server.url, **more):
        return launch(url, member.token, folder, *options, **more)

    return start
