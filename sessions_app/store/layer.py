"""The channel layer, and the groups that Retinue's processes meet in."""

from functools import cache
from typing import Any

import django_rq
from channels.layers import get_channel_layer
from channels_redis.pubsub import RedisPubSubChannelLayer
from django.conf import settings
from redis import Redis

WORKERS = "workers"
DELTAS = "deltas"  # every watched session's, together: a message each costs more than its frame
SESSION_PREFIX = "session."


def session_group(session_id: int) -> str:
    return f"{SESSION_PREFIX}{session_id}"


def user_group(user_id: int) -> str:
    return f"user.{user_id}"


def runner_group(user_id: int) -> str:
    return f"runner.{user_id}"


class Layer(RedisPubSubChannelLayer):
    """The channel layer, with its channels' prefix exposed, so that one pipeline can publish to many."""

    def __init__(self, *args: Any, prefix: str, **options: Any) -> None:
        super().__init__(*args, prefix=prefix, **options)
        self.group_prefix = f"{prefix}__group__"


@cache
def layer() -> Layer:
    return get_channel_layer()


@cache
def redis() -> Redis:
    return django_rq.get_connection(next(iter(settings.RQ_QUEUES)))


def watched_sessions() -> set[int]:
    prefix = layer().group_prefix + SESSION_PREFIX
    channels: Any = redis().pubsub_channels(f"{prefix}*")
    return {int(channel[len(prefix) :]) for channel in channels}
