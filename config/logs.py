"""Log lines, with no secret in them."""

import logging
import os
import re
from urllib.parse import unquote

from sessions_app.common.terminal_text import inert

_ISSUED = re.compile(r"(?<=/link/)[\w-]+|(?<=rtn_)[\w-]{20,}")
_URL_PASSWORD = re.compile(r"://[^:/@]*:([^@]+)@")
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "RETINUE_SECRET_KEY", "RETINUE_OIDC_CLIENT_SECRET")
_URLS = ("RETINUE_DATABASE_URL", "RETINUE_REDIS_URL")
_PROBE = 503, "/healthz"
_SHORTEST_SECRET = 8  # a placeholder such as "x" would be found in every word


def without_secrets(line: str) -> str:
    secrets = [os.environ.get(name, "").strip() for name in _KEYS]
    for name in _URLS:
        for password in _URL_PASSWORD.findall(os.environ.get(name, "")):
            secrets += [password, unquote(password)]
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            line = line.replace(secret, "[hidden]")
    return _ISSUED.sub("[hidden]", line)


class Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return inert(without_secrets(super().format(record)))


def without_traceback(record: logging.LogRecord) -> bool:
    """A filter for loggers whose errors come from outside, so that a traceback would tell nothing."""
    if record.exc_info and str(record.exc_info[1]) not in record.getMessage():
        record.msg, record.args = f"{record.getMessage()}: {record.exc_info[1]!r}", None
    record.exc_info = None
    return True


def is_not_a_probe(record: logging.LogRecord) -> bool:
    """Drop the record of a 503 from /healthz, which is its answer and no fault."""
    return (
        getattr(record, "status_code", 0),
        getattr(getattr(record, "request", None), "path", ""),
    ) != _PROBE


def log_to_stderr() -> None:
    """Set up logging in a process that does not load Django's settings."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])


class RepeatFilter(logging.Filter):
    """Lets each kind of message through once in a while, for a library that reports every attempt."""

    SECONDS = 30

    def __init__(self) -> None:
        super().__init__()
        self._shown_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if due := record.created > self._shown_at.get(str(record.msg), 0) + self.SECONDS:
            self._shown_at[str(record.msg)] = record.created
        return due
