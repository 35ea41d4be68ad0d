"""The web process behind `serve`: daphne, on uvloop."""

import asyncio
import sys

import uvloop
from django.conf import settings
from django.db import connection

from config import environment
from config.processes import pulse, startup
from config.processes.locks import last_address


def web(listener: int, greet: bool) -> None:
    pulse.start()
    startup.load_django()
    with startup.loading():
        # daphne makes its loop as it is imported.
        asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
        from django.urls import get_resolver

        from config.asgi import application
        from config.web.transport.server import BoundedServer

        get_resolver().check()  # imports the views now, and not during the first request
    startup.prepare_database()
    startup.require_redis()

    server = BoundedServer(application, listener, on_ready=lambda: pulse.tell(pulse.READY))
    if greet:
        print(*_greeting(), sep="\n", flush=True)
        connection.close()
    server.run()


def _greeting() -> list[str]:
    from django.contrib.auth.models import User

    from config.command_line.commands.accounts import first_admin, sign_in_link
    from sessions_app.common.errors import Rejected
    from sessions_app.resources import catalog

    lines = [f"Retinue is serving at {last_address(settings.HOME)}"]
    if not environment.is_loopback(settings.LISTEN_HOST) and not settings.PUBLIC_URL.startswith("https:"):
        lines.append("Other machines can reach it over plain HTTP: put it behind TLS, and set RETINUE_URL.")
    try:
        catalog.endpoint_for(catalog.default_model())
    except Rejected as error:
        lines.append(str(error))
    greeted = settings.HOME / "greeted"
    # A new container has a new data folder, but its log is no place for a link to a server in use.
    first_run = not greeted.exists() and not User.objects.filter(last_login__isnull=False).exists()
    if first_run or sys.stdout.isatty():
        admin = first_admin()
        lines.append(f"Sign in as {admin.username} with this link, which works once: {sign_in_link(admin)}")
    greeted.touch()
    return lines
