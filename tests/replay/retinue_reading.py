"""What Retinue makes of a recording, as seen through REST and in the next request that it sends."""

import json
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.llm.anthropic_server import AnthropicModel
from tests.replay.sdk_reading import parsed, thinking_of
from tests.support.scripted_model import ScriptedModel, text_of
from tests.support.scripted_responses import ResponsesModel

PROGRAM = str(Path(sys.executable).with_name("retinue"))
PREFIXES = {"chat": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
SERVERS = {"chat": ScriptedModel(), "responses": ResponsesModel(), "messages": AnthropicModel()}
END_USAGE = (7, 3)  # of the fixed reply to every request after the first
LOCAL = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Served:
    def __init__(self, env, port, workspace):
        self.url, self.workspace = f"http://127.0.0.1:{port}", workspace
        self.token = subprocess.check_output(
            [PROGRAM, "token", "replay", "--admin"], env=env, text=True
        ).strip()
        self.process = subprocess.Popen(
            [PROGRAM, "serve", "--port", str(port)], env=env, stdout=subprocess.DEVNULL
        )

    def call(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self.url}/api/v1{path}", body and json.dumps(body).encode(), headers
        )
        for _ in range(300):
            try:
                return json.load(LOCAL.open(request, timeout=30))
            except urllib.error.URLError as error:
                if getattr(error, "code", 503) not in (429, 503):
                    raise
                time.sleep(0.3)
        raise TimeoutError(path)

    def __call__(self, format, prompt):
        options = {
            "model": f"{PREFIXES[format]}:replayed",
            "workspace": self.workspace,
            "permission_level": "READ_ONLY",
        }
        session = self.call("/sessions", {"prompt": prompt, **options})
        while session["phase"] not in ("COMPLETED", "FAILED"):
            time.sleep(0.05)
            if session["phase"] == "WAITING_APPROVAL":  # a recorded call may have the name of a real tool
                for approval in self.call(f"/sessions/{session['id']}/approvals")["items"]:
                    self.call(f"/approvals/{approval['id']}", {"approve": False})
            session = self.call(f"/sessions/{session['id']}")
        replies = [
            m for m in self.call(f"/sessions/{session['id']}/messages")["items"] if m["role"] == "ASSISTANT"
        ]
        return session | {"answer": replies[-1]["content"] if replies else None}

    def close(self):
        self.process.terminate()
        self.process.wait()


def by_retinue(ask, one, number):
    session = ask(one.format, f"retinue plays {number}")
    if session["error"]:
        return {"error": session["error"]}
    used, cached = (
        (session["usage"]["prompt_tokens"], session["usage"]["completion_tokens"]),
        session["cached_tokens"],
    )
    if len(one.requests) == 1:
        return {"text": session["answer"], "calls": [], "usage": (*used, cached)}
    body = one.requests[1]
    sent = [m for m in SERVERS[one.format].as_chat(body)["messages"] if m["role"] == "assistant"]
    if not sent:
        return {"retried": True}
    calls = [call for message in sent for call in message.get("tool_calls", ())]
    got = {
        "usage": (used[0] - END_USAGE[0], used[1] - END_USAGE[1], cached),
        "text": "".join(map(text_of, sent)),
        "calls": [(c["id"], c["function"]["name"], parsed(c["function"]["arguments"])) for c in calls],
    }
    if one.format == "messages":
        got["thinking"] = [thinking_of(b) for b in body["messages"][1]["content"] if "thinking" in b["type"]]
    elif one.format == "responses":
        got["thinking"] = [item["encrypted_content"] for item in body["input"] if "encrypted_content" in item]
    return got
