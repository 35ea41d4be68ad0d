"""One request to a forge's web interface, under the rule on addresses."""

from typing import Any

import aiohttp
import orjson

from sessions_app.common.addresses import AddressRefused, AddressScope
from sessions_app.common.checked_requests import checked_request
from sessions_app.common.errors import Conflict, Forbidden

LARGEST_ANSWER = 4 << 20
TIMEOUT = aiohttp.ClientTimeout(total=300, sock_connect=30, sock_read=60)


async def call_forge(method: str, url: str, widest: AddressScope, **options: Any) -> dict[str, Any]:
    """Send a request with aiohttp's `options`, and give the JSON object that it is answered with, if any."""
    host = url.split("/", 3)[2] if url.count("/") > 1 else url[:100]
    body = b""
    try:
        async with checked_request(method, url, widest, timeout=TIMEOUT, **options) as response:
            while len(body) < LARGEST_ANSWER and (piece := await response.content.readany()):
                body += piece
    except AddressRefused as error:
        raise Forbidden(str(error)) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Conflict(f"{host} could not be reached ({type(error).__name__}).") from None
    try:
        answer = orjson.loads(body)
    except orjson.JSONDecodeError:
        answer = None
    answer = answer if isinstance(answer, dict) else {}
    if not 200 <= response.status < 300:
        errors = answer.get("errors")
        details = [answer, *(errors if isinstance(errors, list) else [])]
        said = " ".join(
            str(each["message"]) for each in details if isinstance(each, dict) and "message" in each
        )
        raise Conflict(f"{host} answered {response.status}. {said[:500]}".strip())
    return answer
