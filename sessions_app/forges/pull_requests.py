"""Opening a pull request on GitHub or Gitea."""

from yarl import URL

from sessions_app.common.errors import Conflict, Rejected

from .remotes import Remote
from .web_calls import call_forge


def pulls_url(remote: Remote) -> str:
    """Where the forge takes a repository's pull requests. Raises Rejected if one cannot be opened there."""
    url = URL(remote.url) if remote.is_web else None
    parts = url.raw_path.removesuffix(".git").split("/")[1:] if url else []
    if not url or len(parts) < 2:
        raise Rejected(
            "A pull request needs a repository on GitHub or Gitea, named by its http or https URL."
        )
    if not remote.login:
        raise Rejected(f"A pull request needs a login. Save a git token for {url.origin()}.")
    *above, owner, name = parts
    if remote.forge == "gitea":  # which may be served under a path
        api = "/".join([str(url.origin()), *above, "api/v1"])
    else:
        api = "https://api.github.com" if url.host == "github.com" else f"{url.origin()}/api/v3"
    return f"{api}/repos/{owner}/{name}/pulls"


async def open_pull_request(remote: Remote, *, head: str, base: str, title: str, body: str) -> str:
    """Ask for the branch `head` to be merged into `base`, and give the address of the request's page."""
    headers = remote.authorization
    if remote.forge == "github":
        token = remote.login.partition(":")[2]
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    fields = {"head": head, "base": base, "title": title, "body": body}
    answer = await call_forge("POST", pulls_url(remote), remote.widest, headers=headers, json=fields)
    page = answer.get("html_url")
    if not isinstance(page, str) or not page.startswith(("https://", "http://")):
        raise Conflict("The forge's answer names no pull request.")
    return page
