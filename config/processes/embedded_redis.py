"""The Redis that Retinue runs itself when none is configured. It saves nothing, as it holds no truth."""

import socket
import subprocess
from pathlib import Path

from config import environment
from config.environment import SetupError
from sessions_app.workspace.sandbox.programs import MissingProgram, find_program

from .child import Child
from .locks import try_lock


def redis_command(*options: str) -> list[str]:
    try:
        program = find_program("valkey-server", "redis-server", package="valkey-server")
    except MissingProgram as error:
        raise SetupError(str(error)) from None
    return [program, "--save", "", "--appendonly", "no", "--loglevel", "warning", *options]


class EmbeddedRedis(Child):
    """Runs Redis. Of the commands that share a data folder one does, and another takes over when it ends."""

    def __init__(self, home: Path) -> None:
        super().__init__("embedded Redis")
        self.home = home
        self._lock = (home / "redis.lock").open("w")

    def launch(self) -> None:
        if try_lock(self._lock):
            # The path is relative, so the data folder's may be of any length.
            listen = ("--port", "0", "--unixsocket", environment.REDIS_SOCKET, "--unixsocketperm", "700")
            with (self.home / "redis.log").open("w") as log:
                command = redis_command(*listen)
                self.spawn(command, cwd=self.home, env={"LC_ALL": "C"}, stdout=log, stderr=subprocess.STDOUT)
            self.failure = "" if self.was_ready else f"The embedded Redis stopped: {log.name} says why."

    def responds(self) -> bool:
        try:
            with socket.socket(socket.AF_UNIX) as probe:
                probe.settimeout(0.5)
                probe.connect(environment.redis_socket(self.home))
                probe.sendall(b"PING\r\n")
                probe.recv(64)
        except OSError:
            return False
        self.was_ready, self.failure = True, ""
        return True
