"""The web_fetch tool. It runs beside the files, so that a LOCAL session uses its own computer's network."""

import asyncio
from typing import NamedTuple

import aiohttp
from pydantic import Field, field_validator
from yarl import URL

from sessions_app.common.addresses import AddressRefused
from sessions_app.common.checked_requests import checked_request
from sessions_app.common.helper_processes import TooCostly, run_in_helper
from sessions_app.common.hosts import Allowlist, HostNotAllowed, destination_of
from sessions_app.common.strings import storable
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler

MOST_BYTES = 5 << 20
MOST_CHARACTERS = 30_000
MOST_REDIRECTS = 10
SECONDS_TO_FETCH, CPU_SECONDS_TO_CONVERT = 60, 20
REDIRECTS = (301, 302, 303, 307, 308)
HEADERS = {"User-Agent": "Retinue", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


class WebFetch(Arguments):
    """Get a web page as Markdown. The user is asked unless its host is allowed."""

    url: str = Field(max_length=8000)
    offset: int = Field(0, ge=0, description="In characters, to read on.")

    @field_validator("url")
    @classmethod
    def names_a_host(cls, url: str) -> str:
        destination_of(url)
        return url


class FetchedPage(NamedTuple):
    url: str  # after any redirects
    status: int
    media_type: str
    charset: str | None
    body: bytes  # its start, if it is over MOST_BYTES


async def web_fetch(call: WorkspaceCall, wanted: WebFetch) -> Outcome:
    try:
        async with asyncio.timeout(SECONDS_TO_FETCH):
            page = await _follow_redirects(wanted.url, Allowlist(call.hosts))
    except AddressRefused as refusal:
        raise WorkspaceError(str(refusal)) from None
    except TimeoutError:
        raise WorkspaceError(f"{wanted.url} did not arrive within {SECONDS_TO_FETCH} seconds.") from None
    except aiohttp.ClientHttpProxyError as error:  # its own message would show the proxy's password
        raise WorkspaceError(f"This machine's proxy answered {error.status} for {wanted.url}.") from None
    except (OSError, ValueError, aiohttp.ClientError) as error:
        raise WorkspaceError(storable(f"{wanted.url} could not be fetched: {error}")) from None
    text = await _text_of(page, call.caller["user_id"])
    if page.status >= 400:
        return outcome(f"{page.url} answered {page.status}.\n{text[:2000]}".strip(), failed=True)
    if wanted.offset and wanted.offset >= len(text):
        raise WorkspaceError(f"The offset is past the end of the page, which has {len(text)} characters.")
    end = wanted.offset + MOST_CHARACTERS
    lines = [f"[Redirected to {page.url}]"] if page.url != wanted.url else []
    lines.append(text[wanted.offset : end] or "[The page is empty.]")
    if end < len(text):
        lines.append(f"[The page has {len(text)} characters. To read on, use offset={end}.]")
    elif len(page.body) > MOST_BYTES:
        lines.append(f"[Only the first {MOST_BYTES >> 20} MB of the page were read.]")
    return outcome("\n".join(lines))


async def _follow_redirects(url: str, allowed: Allowlist) -> FetchedPage:
    for _ in range(MOST_REDIRECTS + 1):
        try:
            widest = allowed.widest_scope(destination_of(url))
        except HostNotAllowed as refusal:
            raise WorkspaceError(
                f"It leads to {url}, and {refusal} To ask the user, fetch that URL."
            ) from None
        async with checked_request("GET", url, widest, headers=HEADERS) as response:
            if response.status not in REDIRECTS or "Location" not in response.headers:
                body = await _start_of(response.content)
                return FetchedPage(url, response.status, response.content_type, response.charset, body)
            url = str(URL(url).join(URL(response.headers["Location"])))
    raise WorkspaceError(f"It was redirected more than {MOST_REDIRECTS} times, last to {url}.")


async def _start_of(content: aiohttp.StreamReader) -> bytes:
    try:
        return await content.readexactly(MOST_BYTES + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


async def _text_of(page: FetchedPage, user_id: int) -> str:
    from sessions_app.common.web_pages import NotText, page_as_text  # slow to import, and seldom needed

    arguments = page.body, page.media_type, page.charset, page.url
    try:
        return storable(await run_in_helper(user_id, CPU_SECONDS_TO_CONVERT, page_as_text, *arguments))
    except NotText:
        raise WorkspaceError(f"It is {page.media_type}, not text. Download it with shell.") from None
    except TooCostly as error:
        raise WorkspaceError(f"The page cannot be read, as {error}. Download it with shell.") from None


TOOL = Tool(
    name="web_fetch",
    arguments=WebFetch,
    kind=Kind.SEARCH,
    offered=to_all,
    approval=approval.never,
    hosts=lambda wanted: [destination_of(wanted.url).short],
    label=Label(gettext_noop("Fetch"), "download", "url"),
    handler=WorkspaceHandler(web_fetch),
    role_names=("webfetch",),
)
