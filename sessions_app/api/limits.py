"""What one user may ask of one web process. docs/security.md lists every limit."""

import time

from django.conf import settings

from sessions_app.common.errors import TooMany

BURST_SECONDS = 10
MESSAGE_OVERHEAD = 500  # the bytes that a queued message costs beyond its text

# The codes with which the server closes a WebSocket.
CREDENTIAL_ENDED, TOO_SLOW, TOO_MANY_SOCKETS, SERVER_FAULT = 4401, 4408, 4429, 4500


class Rate:
    """A token bucket for each user, kept as the time at which it will be full again."""

    def __init__(self, per_second: int, of: str) -> None:
        self._interval = 1 / per_second
        self._refusal = f"Too many {of}: a user may send {per_second:,} a second. Try again shortly."
        self._full_at: dict[int, float] = {}

    def spend(self, user_id: int) -> None:
        # No lock: threads that race here let one more request through, which does no harm.
        now = time.monotonic()
        full_at = max(self._full_at.get(user_id, now), now) + self._interval
        if full_at - now > BURST_SECONDS:
            raise TooMany(self._refusal)
        self._full_at[user_id] = full_at


request_rate = Rate(settings.REQUESTS_PER_SECOND, "requests")
frame_rate = Rate(settings.FRAMES_PER_SECOND, "frames")
RETRY_AFTER_SECONDS = 1  # no rate is below one a second


def too_large(what: str, limit: int) -> str:
    return f"This {what} may have at most {limit >> 20} MiB."
