"""`retinue serve`. This process only supervises, and stays small by never loading Django."""

import errno
import socket
from contextlib import nullcontext

from config import environment
from config.environment import SetupError
from config.logs import log_to_stderr
from config.processes.child import OwnCommand
from config.processes.locks import record_address, sole_server
from config.processes.supervisor import Supervisor, raise_open_file_limit


def serve(host: str, port: int, workers: int) -> None:
    log_to_stderr()
    raise_open_file_limit()
    home, host = environment.home(), host.strip("[]")
    # With nothing embedded, several may share the folder, as they must share its workspaces.
    embeds = environment.embeds_redis() or not environment.text("RETINUE_DATABASE_URL")
    # The socket is held here, so clients wait rather than fail while the web process is replaced.
    with sole_server(home) if embeds else nullcontext(), _listen(host, port) as listener:
        record_address(home, _address(host, listener.getsockname()[1]))
        web = OwnCommand(
            "web process",
            "web",
            str(listener.fileno()),
            fds=[listener.fileno()],
            RETINUE_LISTEN_HOST=host,
            RETINUE_EXPECTED_WORKERS=str(workers),
        )
        web.first_args = ("--greet",)
        with Supervisor([web, *(OwnCommand("worker", "worker") for _ in range(workers))]) as supervisor:
            while not supervisor.stop_signal:
                supervisor.tend()
                supervisor.pause()
            listener.close()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=2048, dualstack_ipv6=host == "::"
        )
    except (OSError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {port} is in use: stop what uses it, or choose another with --port."
            ) from None
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise SetupError(f"Retinue cannot listen on {host}, port {port} ({cause}).") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # each connection inherits it
    listener.setblocking(False)
    return listener


def _address(host: str, port: int) -> str:
    reachable = "127.0.0.1" if host in ("", "0.0.0.0", "::") else environment.bracketed(host)
    return environment.public_url() or f"http://{reachable}:{port}"
