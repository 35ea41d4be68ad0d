import os

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from django.core.asgi import get_asgi_application
from django.urls import path, re_path

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
pages = get_asgi_application()

from sessions_app.sockets.consumer import SessionSocket  # noqa: E402
from sessions_app.sockets.runner import RunnerSocket  # noqa: E402

sockets = URLRouter(
    [
        path("ws/", SessionSocket.as_asgi()),
        path("ws/runner/", RunnerSocket.as_asgi()),
        re_path("", WebsocketDenier.as_asgi()),
    ]
)
application = ProtocolTypeRouter({"http": pages, "websocket": sockets})
