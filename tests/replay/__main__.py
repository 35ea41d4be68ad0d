"""Plays real recorded provider replies to Retinue, and compares what it understood with the official SDKs.

    python -m tests.replay PATH/TO/pydantic-ai PATH/TO/vercel-ai

Each path is a checkout or a bare clone. A recording answers a session's first request, and a fixed reply any
later one. Sessions are READ_ONLY in an empty folder, and everything talks to 127.0.0.1.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import threading
import warnings
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anthropic
import openai

from tests.replay.recordings import recordings
from tests.replay.retinue_reading import END_USAGE, Served, by_retinue
from tests.replay.sdk_reading import by_sdk
from tests.support.request_checks import request_faults
from tests.support.scripted_responses import message_item
from tests.support.services import free_port

END = "END OF REPLAY"
# The recordings that Retinue reads differently on purpose, by a part of their names.
EXPLAINED = {
    "cererebras-structured-output-tools": "the file holds two replies, whose calls the SDK joins into one",
    "moonshotai-reasoning.json": "Moonshot has a field of its own for cached tokens",
    "test_anthropic_compaction_usage_with_cache_streaming": "a later count of 0 erases no earlier one",
    "openai-shell-container.1.chunks": "the file's deltas were shortened, and differ from its final text",
}


def last_reply(format):
    if format == "chat":
        usage = {"prompt_tokens": END_USAGE[0], "completion_tokens": END_USAGE[1]}
        return {"choices": [{"message": {"content": END}, "finish_reason": "stop"}], "usage": usage}
    usage = {"input_tokens": END_USAGE[0], "output_tokens": END_USAGE[1]}
    if format == "responses":
        return {"status": "completed", "output": [message_item("msg_end", END)], "usage": usage}
    return {"content": [{"type": "text", "text": END}], "stop_reason": "end_turn", "usage": usage}


def start_provider(played):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            asker, number = re.search(rb"(retinue|sdk) plays (\d+)", raw).groups()
            one = played[int(number)]
            status, streamed, body = one.status, one.streamed, one.body
            if asker == b"retinue":
                one.requests.append(json.loads(raw))
                if len(one.requests) > 1:
                    status, streamed, body = 200, False, json.dumps(last_reply(one.format)).encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            step = max(997, len(body) // 50)  # pieces that end inside lines and characters
            for piece in [*(body[at : at + step] for at in range(0, len(body), step)), b""]:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

        def log_message(self, *_):
            pass

    Handler.disable_nagle_algorithm = True
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # a client may hang up after the last event
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def verdict(want, got):
    """("same" | "note" | "DIFFERS", why)."""
    if "crash" in want:
        return "note", f"the SDK cannot read it ({want['crash']}); Retinue: {str(got)[:300]}"
    if "error" in want or want["stop"] in ("refusal", "content_filter"):
        outcome = f"failed: {got['error'][:170]}" if "error" in got else "retried" if "retried" in got else ""
        return ("same", outcome) if outcome else ("DIFFERS", f"the SDK gave {want}, Retinue {got}"[:400])
    if "retried" in got and not want["text"] and not want["calls"]:
        return "note", "it has only the provider's built-in tools, which Retinue never offers, so it is empty"
    if "usage" not in got:
        return (
            "DIFFERS",
            f"{got}, where the SDK has {want}"[:400],
        )
    faults, notes = [], []
    texts = want["text"].strip(), got["text"].replace("(no text)", "").strip()
    if texts[0] != texts[1] and texts[0].replace("\n\n", "") == texts[1].replace("\n\n", ""):
        notes.append("Retinue puts a blank line between a reply's messages")
    elif texts[0] != texts[1]:
        faults.append(f"text {want['text'][:80]!r} != {got['text'][:80]!r}")
    calls = [
        (ours[0] if not theirs[0] else theirs[0], *theirs[1:])
        for theirs, ours in zip(want["calls"], got["calls"], strict=False)
    ]
    if len(want["calls"]) != len(got["calls"]) or calls != got["calls"]:
        faults.append(f"calls {want['calls']} != {got['calls']}"[:400])
    if "thinking" in got and got["thinking"] != want["thinking"]:
        faults.append("the thinking blocks that went back differ")
    if not want["usage"] or not want["usage"][0]:
        notes.append("the SDK finds no count of the prompt")
    elif want["usage"] != got["usage"]:
        counted_in_total = (
            sum(got["usage"][:2]) == want.get("total") and got["usage"][::2] == want["usage"][::2]
        )
        (notes if counted_in_total else faults).append(
            ("reasoning is only in total_tokens: " if counted_in_total else "")
            + f"usage {want['usage']} != {got['usage']}"
        )
    return ("DIFFERS", "; ".join(faults)) if faults else ("note", "; ".join(notes)) if notes else ("same", "")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--kinds", default="stream,error,document")
    parser.add_argument("--only", default="", help="a regular expression for the recordings' names")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    played = [
        r for r in recordings(options.clones) if r.kind in options.kinds and re.search(options.only, r.name)
    ]
    if not played:
        sys.exit("No recordings were found.")
    url = start_provider(played)
    for name in [name for name in os.environ if re.match("(?i)RETINUE_|OPENAI_|ANTHROPIC_|.*_proxy$", name)]:
        del os.environ[name]
    clients = {
        **dict.fromkeys(
            ("chat", "responses"), openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
        ),
        "messages": anthropic.Anthropic(base_url=url, api_key="none", max_retries=0),
    }
    counts, sources = Counter(), Counter()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        env = os.environ | {
            "RETINUE_HOME": home,
            "RETINUE_LOG_LEVEL": "ERROR",
            "RETINUE_CONTEXT_WINDOW": "100000000",
        }
        env |= {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url, "RETINUE_MODEL": "openai:replayed"}
        ask = Served(env, free_port(), workspace)
        try:
            for number, one in enumerate(played):
                outcome, why = verdict(by_sdk(clients, one, number), by_retinue(ask, one, number))
                if reason := next((EXPLAINED[part] for part in EXPLAINED if part in one.name), None):
                    outcome, why = ("note", reason) if outcome == "DIFFERS" else (outcome, why)
                if faults := [f for body in one.requests for f in request_faults(one.format, body)]:
                    outcome, why = "DIFFERS", f"the SDK's types refuse what Retinue sent: {faults[0]}"
                counts[one.format, one.kind, outcome] += 1
                sources[one.source] += 1
                if why:
                    print(f"{outcome} [{one.kind} {one.source}] {one.name}: {why}", flush=True)
        finally:
            ask.close()
    print(f"\n{len(played)} recordings from {dict(sources.most_common())}")
    for key, count in sorted(counts.items()):
        print(count, *key)
    return any(key[2] == "DIFFERS" for key in counts)


if __name__ == "__main__":
    sys.exit(main())
