"""Splits text into the tokens that both databases index, so that they find the same things."""

import re
import unicodedata
from typing import NamedTuple

# Thai, Japanese, Chinese and Korean, in which a word may begin at any character.
UNSPACED = "\u0e00-\u0e7f\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
RUN = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
LONGEST_TOKEN = 64
SHORTEST_PREFIX = 3  # a shorter one would match most of the index


class Phrase(NamedTuple):
    """Tokens that must follow one another."""

    tokens: list[str]
    ends_in_prefix: bool


def _runs(text: str) -> list[tuple[str, str]]:
    return RUN.findall(unicodedata.normalize("NFKC", text).casefold())


def tokens_of(text: str) -> list[str]:
    """Each word, and for unspaced text, each character together with the next."""
    tokens = []
    for unspaced, word in _runs(text):
        if word:
            tokens.append(word[:LONGEST_TOKEN])
        else:
            tokens += [unspaced[start : start + 2] for start in range(len(unspaced))]
    return tokens


def phrase_of(word: str) -> Phrase | None:
    """What a text must hold for this word of a query to occur in it. Punctuation alone gives None."""
    if not (tokens := tokens_of(word)):
        return None
    unspaced, last_word = _runs(word)[-1]
    if len(unspaced) > 1:
        return Phrase(tokens[:-1], False)  # in the text, more may follow its last character
    return Phrase(tokens, bool(unspaced) or len(last_word) >= SHORTEST_PREFIX)


def pattern_of(word: str) -> str:
    """A regular expression that finds the word again in a text that matched it, for an excerpt."""
    runs = RUN.findall(word)
    start = rf"(?<![^\W_{UNSPACED}])" if runs and runs[0][1] else ""
    return start + r"[\W_]*".join(re.escape(unspaced or other) for unspaced, other in runs)
