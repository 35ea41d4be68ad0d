"""A repository's address on another server, and the login that goes with it."""

import base64
import re
from dataclasses import dataclass, field
from typing import Literal

from yarl import URL

from sessions_app.common.addresses import AddressScope
from sessions_app.common.errors import Forbidden, Rejected
from sessions_app.common.hosts import destination_of

Forge = Literal["github", "gitea"]
LONGEST_URL = 2000
TOKEN_USER = "x-access-token"  # GitHub and Gitea take a token as the password of any name
_SSH_SHORT_FORM = re.compile(r"(\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//)\S+")
_OTHER_TRANSPORT = re.compile(r"(ssh|git)://(\w[\w.-]*@)?[\w\[][^@\s]*|file:///.*|/.*")
# What `git check-ref-format --branch` refuses.
_NOT_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|(^|/)[./]|\.lock(/|$)|[./]$|^-|^(@|HEAD|)$")


@dataclass(frozen=True)
class Remote:
    url: str  # with no login in it
    widest: AddressScope  # the addresses that its user may reach
    login: str = field(default="", repr=False)  # "name:password"
    forge: Forge = "gitea"

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def authorization(self) -> dict[str, str]:
        """The header that signs in, if there is a login."""
        encoded = base64.b64encode(self.login.encode()).decode()
        return {"Authorization": f"Basic {encoded}"} if self.login else {}


def parse_remote(text: str, *, is_admin: bool) -> Remote:
    """Check a URL that a user gave, and take any login out of it."""
    text = text.strip()
    widest = AddressScope.THIS_MACHINE if is_admin else AddressScope.PUBLIC
    if len(text) > LONGEST_URL or not text.isprintable():
        raise Rejected("The repository's URL is too long, or holds a control character.")
    if not text.lower().startswith(("http://", "https://")):
        if not (_OTHER_TRANSPORT.fullmatch(text) or _SSH_SHORT_FORM.fullmatch(text)):
            raise Rejected("The repository must be a git URL, such as https://github.com/owner/project.")
        if not is_admin:  # these would use the server's own files or keys
            raise Forbidden("Only an admin may name a repository by anything but an http or https URL.")
        return Remote(text, widest)
    try:
        url = URL(text)
        bare = url.with_user(None).with_host(destination_of(text).host)
    except ValueError as error:
        raise Rejected(f"The repository's URL is not valid: {error}.") from None
    if url.query_string or url.fragment:
        raise Rejected("The repository's URL may not hold ? or #.")
    login = f"{url.user or TOKEN_USER}:{url.password}" if url.password else ""
    login = login or (f"{TOKEN_USER}:{url.user}" if url.user else "")
    return Remote(str(bare).rstrip("/"), widest, login, usual_forge(str(bare)))


def origin_of(url: str) -> str:
    """The scheme, host and port of a web address. A token is sent to one origin only."""
    return str(URL(url).with_host(destination_of(url).host).origin())


def usual_forge(url: str) -> Forge:
    return "github" if URL(url).host == "github.com" else "gitea"


def check_branch(name: str) -> str:
    if len(name.encode(errors="replace")) > 200 or _NOT_A_BRANCH.search(name) or not name.isprintable():
        raise Rejected(f"{name[:200]!r} is not a name that git allows for a branch.")
    return name
