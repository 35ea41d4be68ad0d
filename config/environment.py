"""What the environment sets up, for the settings and for the supervisor, which does without Django."""

import math
import os
import secrets
import stat
import tempfile
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

import platformdirs

REDIS_SOCKET = "redis.sock"
LONGEST_SOCKET_PATH = 103  # in bytes: macOS allows this, and Linux 107
SHORTEST_SECRET_KEY = 32


class SetupError(Exception):
    """A command cannot go on. The message is one sentence for the operator."""


def text(name: str) -> str:
    return os.environ.get(name, "").strip()


def number(name: str, default: float) -> float:
    try:
        value = float(text(name) or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise SetupError(f"{name} must be a number, 0 or more, and is {text(name)!r}.")
    return value


def count(name: str) -> int | None:
    if not text(name):
        return None
    if not text(name).isdecimal() or not int(text(name)):
        raise SetupError(f"{name} must be a whole number above 0, and is {text(name)!r}.")
    return int(text(name))


def check_library_variables() -> None:
    """Check the variables that are read outside the settings, or a slip would show only during a run."""
    count("RETINUE_SANDBOX_PROCESSES")
    count("RETINUE_SANDBOX_MEMORY_MB")
    count("RETINUE_PROCESS_IDLE_SECONDS")
    if not number("RETINUE_STALL_SECONDS", 1):
        raise SetupError("RETINUE_STALL_SECONDS must be above 0.")
    for name, choices in (("RETINUE_SANDBOX", ("on", "off")), ("RETINUE_FETCH_PROGRAMS", ("1", "0"))):
        if (os.environ.get(name) or choices[0]) not in choices:
            raise SetupError(f"{name} must be {' or '.join(choices)}.")


def url(name: str, *schemes: str, example: str) -> SplitResult | None:
    """Parse a variable as a URL, if it is set. An error never repeats it, as it may hold a password."""
    if not text(name):
        return None
    try:
        parts = urlsplit(text(name))
        if parts.scheme in schemes and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise SetupError(f"{name} must look like {example}.")


def home_path() -> Path:
    return Path(text("RETINUE_HOME") or platformdirs.user_data_dir("retinue")).expanduser().resolve()


def home() -> Path:
    """The data folder, which only its owner may enter."""
    folder = home_path()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        mode = folder.stat().st_mode
        if mode & stat.S_ISVTX:
            raise SetupError(f"All users share {folder}: set RETINUE_HOME to a folder of Retinue's own.")
        if mode & 0o077:
            folder.chmod(0o700)
    except OSError as error:
        raise SetupError(
            f"The data folder {folder} cannot be used ({error.strerror}): set RETINUE_HOME."
        ) from None
    return folder


def secret_key() -> str:
    source, key = "RETINUE_SECRET_KEY", text("RETINUE_SECRET_KEY")
    if not key:
        path = home() / "secret-key"
        if not path.exists():
            _write_once(path, secrets.token_urlsafe(50))
        source, key = str(path), path.read_text().strip()
    if len(key) < SHORTEST_SECRET_KEY:
        raise SetupError(f"The secret key in {source} must have at least {SHORTEST_SECRET_KEY} characters.")
    return key


def _write_once(path: Path, content: str) -> None:
    """Create the file unless it exists. No process that starts meanwhile sees it half written."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return


def public_url() -> str:
    """RETINUE_URL, written as a browser writes an origin. Empty if there is none."""
    example = "https://retinue.example.com"
    parts = url("RETINUE_URL", "http", "https", example=example)
    if not parts:
        return ""
    if not parts.hostname or parts.path.strip("/") or parts.query or parts.fragment or parts.username:
        raise SetupError(f"RETINUE_URL must be a host with no path, such as {example}.")
    usual_port = {"http": ":80", "https": ":443"}[parts.scheme]
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(usual_port)}"


def allowed_hosts() -> list[str]:
    """The entries of RETINUE_ALLOWED_HOSTS, which commas or spaces separate."""
    from sessions_app.common.hosts import normal_entries  # the supervisor never needs it

    try:
        return normal_entries(text("RETINUE_ALLOWED_HOSTS").replace(",", " ").split())
    except ValueError as error:
        raise SetupError(f"RETINUE_ALLOWED_HOSTS: {error}.") from None


class OidcProvider(NamedTuple):
    name: str  # for the sign-in page
    issuer: str
    client_id: str
    client_secret: str  # empty for a public client


def oidc_provider() -> OidcProvider | None:
    issuer = url("RETINUE_OIDC_ISSUER", "http", "https", example="https://accounts.example.com")
    client_id = text("RETINUE_OIDC_CLIENT_ID")
    if not issuer and not client_id:
        return None
    if not issuer or not issuer.hostname or not client_id:
        raise SetupError("Set both RETINUE_OIDC_ISSUER and RETINUE_OIDC_CLIENT_ID, or neither.")
    if issuer.scheme == "http" and not is_loopback(issuer.hostname):
        raise SetupError("RETINUE_OIDC_ISSUER must be an https address, unless it is on this machine.")
    name = text("RETINUE_OIDC_NAME") or issuer.hostname
    return OidcProvider(name, text("RETINUE_OIDC_ISSUER"), client_id, text("RETINUE_OIDC_CLIENT_SECRET"))


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def drain_seconds() -> float:
    return number("RETINUE_DRAIN_SECONDS", 6)


def embeds_redis() -> bool:
    return not text("RETINUE_REDIS_URL")


def redis_url() -> str:
    if url("RETINUE_REDIS_URL", "redis", "rediss", "unix", example="redis://HOST:6379/0"):
        return text("RETINUE_REDIS_URL")
    return f"unix://{quote(redis_socket(home()))}"


@cache
def redis_socket(folder: Path) -> str:
    """A path by which this process can reach the embedded Redis."""
    path = folder / REDIS_SOCKET
    if len(bytes(path)) <= LONGEST_SOCKET_PATH:
        return str(path)
    if not os.path.isdir("/proc/self/fd"):
        raise SetupError(
            f"The path {folder} is too long to hold a socket: set RETINUE_HOME to a shorter one."
        )
    return f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/{REDIS_SOCKET}"
