"""Things that stand between Retinue and PostgreSQL, on loopback."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess

from yarl import URL

from tests.support.product import eventually
from tests.support.services import free_port, scratch_folder, unprivileged


class SilenceableProxy:
    """Once silent it still acknowledges packets, so no timeout of TCP's ever ends a connection."""

    def __init__(self, port):
        self._port, self._is_silent, self._generation, self._writers = port, False, 0, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    def reroute(self, url):
        return str(URL(url).with_port(self._server.sockets[0].getsockname()[1]))

    def go_silent(self):
        self._is_silent, self._generation = True, self._generation + 1

    def serve_new_connections(self):
        self._is_silent = False

    async def _serve(self, reader, writer):
        self._writers.append(writer)
        if not self._is_silent:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers.append(far_writer)
            await asyncio.gather(self._forward(reader, far_writer), self._forward(far_reader, writer))

    async def _forward(self, reader, writer):
        generation = self._generation
        with contextlib.suppress(ConnectionError):
            while (data := await reader.read(1 << 16)) and generation == self._generation:
                writer.write(data)
        if generation == self._generation:
            writer.close()


@contextlib.asynccontextmanager
async def pgbouncer(url):
    """Start the real one, with its default settings, and give the URL that leads through it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install pgbouncer, as `make test-postgres` does on Debian."
    folder, port, direct = scratch_folder("retinue-pgbouncer-"), free_port(), URL(url)
    (folder / "users").write_text(f'"{direct.user}" ""\n')
    (folder / "settings.ini").write_text(
        f"[databases]\n* = host={direct.host} port={direct.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "pool_mode = session\nauth_type = trust\nauth_file = users\n"
    )
    process = subprocess.Popen([program, "--quiet", "settings.ini"], cwd=folder, **unprivileged())

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        await eventually(is_listening)
        yield str(direct.with_port(port))
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder)
