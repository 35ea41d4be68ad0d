"""The web process's application: HTTP and the two WebSockets."""

import os

import django
from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from django.urls import path, re_path

from config.web.transport.handler import PooledHandler

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup(set_prefix=False)

from sessions_app.sockets.consumer import SessionSocket  # noqa: E402
from sessions_app.sockets.runner import RunnerSocket  # noqa: E402

sockets = URLRouter(
    [
        path("ws/", SessionSocket.as_asgi()),
        path("ws/runner/", RunnerSocket.as_asgi()),
        re_path("", WebsocketDenier.as_asgi()),
    ]
)
application = ProtocolTypeRouter({"http": PooledHandler(), "websocket": sockets})
