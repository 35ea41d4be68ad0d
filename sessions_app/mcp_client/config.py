"""Checks MCP servers' entries, and hides the secrets in them. No message here quotes a value."""

import json
import re
from urllib.parse import quote, unquote, urlsplit

from sessions_app.common.strings import Json, storable_json
from sessions_app.mcp_client.names import valid_characters
from sessions_app.mcp_client.published import entries_in
from sessions_app.mcp_client.variables import FILLED_KEYS, filled

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600
MAX_NAME_CHARS = 40

_TYPES = {"command": ("stdio", "local"), "url": ("http", "streamablehttp", "remote", "sse")}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_OPTION = re.compile(r"key|token|secret|pass|auth|header", re.IGNORECASE)


def parse_servers(text: str) -> dict[str, Json]:
    """Check pasted JSON, and give its enabled servers by name, as they are stored."""
    text = text.removeprefix("\ufeff")
    servers: dict[str, Json] = {}
    prefixes: dict[str, str] = {}
    for name, entry in (entries_in(text) if text.strip() else {}).items():
        if isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False):
            continue
        try:
            if not name.strip() or len(name) > MAX_NAME_CHARS or not name.isprintable():
                raise ValueError(f"its name must be 1 to {MAX_NAME_CHARS} printable characters")
            other = prefixes.setdefault(valid_characters(name).lower(), name)
            if other != name:
                raise ValueError(f"its tools would have the same names as those of {other!r}")
            if not isinstance(entry, dict):
                raise ValueError("it must be an object")
            complete, _ = filled(entry)
            # Placeholders are stored as they are, so that a changed variable needs no new paste.
            unfilled = {key: entry[key] for key in FILLED_KEYS if entry.get(key) != complete.get(key)}
            server = _server(complete)
            servers[name] = server | {key: value for key, value in unfilled.items() if key in server}
        except ValueError as error:
            raise ValueError(f"Server {name[:80]!r}: {error}.") from None
    return servers


def ready_to_start(stored: Json) -> Json:
    """Fill in a stored server's placeholders. Raises ValueError if that cannot be done."""
    complete, values = filled(stored)
    return _server(complete) | {"filled_in": values}


def timeout_of(config: Json) -> float:
    return config.get("timeout", DEFAULT_TIMEOUT)


def redact(text: str, config: Json) -> str:
    """Hide the configuration's secrets, whole or in their parts, such as the token after `Bearer`."""
    values = [
        *config.get("env", {}).values(),
        *config.get("headers", {}).values(),
        *config.get("filled_in", []),
    ]
    args = config.get("args", [])
    for before, argument in zip(["", *args], args, strict=False):
        option, _, value = argument.partition("=")
        if before.startswith("-") and _SECRET_OPTION.search(before):
            values.append(argument)
        if _SECRET_OPTION.search(option):
            values.append(value)
    for url in [config.get("url", ""), *args, *values]:
        values += re.findall(r"://[^/:@]*:([^/@]+)@", url) + re.findall(r"[?&][^?=&]+=([^&]+)", url)
    # Some hosted servers put the key in the path.
    values += re.findall(r"/([\w=-]{16,})(?=[/?]|$)", config.get("url", ""))
    secrets = {part for value in values for part in (value, *value.split()) if len(part) >= 4}
    secrets |= {
        form
        for secret in secrets
        for form in (quote(secret, safe=""), unquote(secret), json.dumps(secret)[1:-1])
    }
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def _server(entry: Json) -> Json:
    if ("command" in entry) == ("url" in entry):
        raise ValueError("it needs either `command` (stdio) or `url` (HTTP)")
    kind = "command" if "command" in entry else "url"
    declared = re.sub("[-_]", "", str(entry.get("type", _TYPES[kind][0]))).lower()
    if declared not in _TYPES[kind]:
        raise ValueError(f"with `{kind}`, `type` must be {'stdio' if kind == 'command' else 'http or sse'}")
    timeout = entry.get("timeout", DEFAULT_TIMEOUT)
    if type(timeout) not in (int, float) or not 0 < timeout <= MAX_TIMEOUT:
        raise ValueError(
            f"`timeout` must be an unquoted number of seconds, above 0 and at most {MAX_TIMEOUT}"
        )
    server = _stdio(entry) if kind == "command" else _http(entry)
    if storable_json(server) != server:
        raise ValueError("it holds a NUL or a lone surrogate")
    return server | {"timeout": timeout} | ({"type": "sse"} if declared == "sse" else {})


def _stdio(entry: Json) -> Json:
    args = entry.get("args", [])
    if not isinstance(args, list) or not all(type(item) in (str, int) for item in args):
        raise ValueError("`args` must be a list of strings")
    env = _strings(entry, "env")
    if any(not name or "=" in name for name in env):
        raise ValueError("a name in `env` is empty or holds =")
    server = {"command": _text(entry, "command"), "args": [str(item) for item in args], "env": env}
    return server | {"cwd": _text(entry, "cwd")} if entry.get("cwd") else server


def _http(entry: Json) -> Json:
    url = _text(entry, "url")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("`url` must be an http:// or https:// address")
    headers = {name: value.strip() for name, value in _strings(entry, "headers").items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("a name in `headers` is not a valid header name")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {name} must be one line of ASCII")
    return {"url": url, "headers": headers}


def _text(entry: Json, key: str) -> str:
    if not isinstance(entry[key], str) or not entry[key].strip():
        raise ValueError(f"`{key}` must be a string that is not empty")
    return entry[key].strip()


def _strings(entry: Json, key: str) -> dict[str, str]:
    values = entry.get(key, {})
    if not isinstance(values, dict) or not all(isinstance(v, str | int | float) for v in values.values()):
        raise ValueError(f"`{key}` must be an object of strings")
    return {name: v if isinstance(v, str) else json.dumps(v) for name, v in values.items()}
