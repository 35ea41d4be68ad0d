"""Changes to a request that some servers need, and the refusals that ask for each.

No table says which model takes what, as it would be out of date with the next model. A request asks for all
that is useful. A refusal costs nothing, so the request is then sent again with the change that it points to.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from sessions_app.llm.types import Overflow, ProviderError


class Adjustment(Enum):
    KEY_IN_OTHER_HEADER = auto()
    NO_USAGE_OPTION = auto()
    NO_EFFORT = auto()
    NO_REASONING_SUMMARY = auto()
    NO_ENCRYPTED_REASONING = auto()
    NO_STALE_REASONING = auto()  # that which was made before the history changed, as by a compaction
    NO_PAST_REASONING = auto()
    NO_CACHE_KEY = auto()
    NO_LONG_CACHE = auto()
    NO_CACHE_MARKERS = auto()
    SHORT_OUTPUT_LIMIT = auto()
    ASSISTANT_BETWEEN_TOOL_AND_USER = auto()
    LATEST_PICTURES_ONLY = auto()
    NO_PICTURES = auto()


Adjustments = frozenset[Adjustment]


class Remedy(NamedTuple):
    adjustment: Adjustment
    wording: str  # a regular expression for the provider's error
    statuses: tuple[int, ...] = (400, 422)
    for_all_conversations: bool = True  # the fault lies with the server or the model, not with one history


_BAD_SIGNATURE = r"^(?=.*thinking).*(signature|conversation)"
_BLIND = r"not support|unsupported|only supported|unknown variant|not a multimodal|no endpoints found"
# A level that the model lacks is the user's mistake, and is reported. A model with no levels just gets none.
_BAD_LEVEL = r"supported (values|levels)|one of|input should be|invalid value|unknown variant"
REMEDIES = (
    Remedy(Adjustment.KEY_IN_OTHER_HEADER, "", (401, 403)),
    Remedy(Adjustment.NO_USAGE_OPTION, "stream_options"),
    Remedy(Adjustment.NO_STALE_REASONING, _BAD_SIGNATURE),
    Remedy(
        Adjustment.NO_PAST_REASONING,
        _BAD_SIGNATURE + r"|invalid_encrypted_content|could not be (verified|decrypted)|\brs_\w+",
        (400, 404, 422),
        for_all_conversations=False,
    ),
    Remedy(Adjustment.NO_ENCRYPTED_REASONING, r"encrypted.content|\binclude\b"),
    Remedy(Adjustment.NO_EFFORT, rf"^(?!.*({_BAD_LEVEL})).*(effort|output_config|support thinking)"),
    Remedy(
        Adjustment.NO_REASONING_SUMMARY,
        rf"^(?!(?=.*effort).*({_BAD_LEVEL})).*(summar|thinking|\breasoning\b)",
    ),
    Remedy(Adjustment.NO_EFFORT, r"^(?!.*effort).*\breasoning\b"),
    Remedy(Adjustment.NO_CACHE_KEY, "prompt_cache_key"),
    Remedy(Adjustment.NO_LONG_CACHE, r"\bttl\b"),
    Remedy(Adjustment.NO_CACHE_MARKERS, "cache_control|breakpoint"),
    Remedy(Adjustment.SHORT_OUTPUT_LIMIT, "max_tokens|maximum tokens"),
    Remedy(Adjustment.ASSISTANT_BETWEEN_TOOL_AND_USER, r"role \W?user\W? after role \W?tool"),
    Remedy(
        Adjustment.NO_PICTURES,
        rf"^(?!.*(format|size|mime|media.type))(?=.*(image|vision|multimodal)).*({_BLIND})",
        (400, 404, 422, 500),
    ),
    # Servers have too many ways to refuse a picture to list. If it passes without, that was the cause.
    Remedy(Adjustment.LATEST_PICTURES_ONLY, "", (400, 413, 415, 422), for_all_conversations=False),
    Remedy(Adjustment.NO_PICTURES, "", (400, 413, 415, 422), for_all_conversations=False),
)


def remedies_for(error: ProviderError) -> Iterator[Remedy]:
    """What may get a refused request accepted, in the order to try it."""
    if isinstance(error, Overflow) and error.status != 413:
        return
    # A validation error that quotes the whole request names parts of it without being about them.
    detail = (
        "" if re.search(r"[\"']messages\\?[\"']:|[\"']input\\?[\"']: ?\[", error.detail) else error.detail
    )
    for remedy in REMEDIES:
        if error.status in remedy.statuses and re.search(remedy.wording, detail, re.IGNORECASE | re.DOTALL):
            yield remedy
