"""A provider's prompt cache, simulated by its documented rules, with four bytes for a token."""

import json
import zlib

MARKS = ("cache_control", "prompt_cache_breakpoint")
SMALLEST_ENTRY = 1024
LOOKBACK = 20  # blocks before a marker at which Anthropic looks for an entry


def blocks_of(body):
    """Each block of the prompt in order, with whether it is marked."""
    blocks = [{"tools": body.get("tools")}, *body.get("system", ())]
    for message in body.get("messages") or body["input"]:
        content = message.get("content")
        blocks += content if isinstance(content, list) else []
        blocks += [message] if not isinstance(content, list) else []
    for block in blocks:
        unmarked = {key: value for key, value in block.items() if key not in MARKS}
        yield json.dumps(unmarked).encode(), len(unmarked) < len(block)


class PromptCache:
    def __init__(self):
        self.entries, self.prompt_tokens, self.read_tokens = set(), 0, 0

    @property
    def share(self):
        return self.read_tokens / self.prompt_tokens

    def read(self, body):
        """Count a request as it arrives. Returns its entries, to be added once its reply begins."""
        prefixes, marked, key, size = [], [], 0, 0
        for index, (block, is_marked) in enumerate(blocks_of(body)):
            key, size = zlib.crc32(block, key), size + len(block)
            prefixes.append((size // 4, key))
            marked += [index] if is_marked else []
        if "input" in body:  # OpenAI adds a breakpoint at the end, and looks back without a limit
            marked.append(len(prefixes) - 1)
            candidates = prefixes
        else:
            candidates = [p for index in marked for p in prefixes[max(0, index - LOOKBACK) : index + 1]]
        self.prompt_tokens += prefixes[-1][0]
        self.read_tokens += max(
            (tokens for tokens, key in candidates if (tokens, key) in self.entries), default=0
        )
        return {prefixes[index] for index in marked if prefixes[index][0] >= SMALLEST_ENTRY}
