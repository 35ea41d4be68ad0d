"""Finds recorded provider replies in pydantic-ai's cassettes and vercel/ai's fixtures."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import yaml

WANTED = re.compile(r"cassettes/.*\.yaml$|fixtures(__)?/[^/]*\.(chunks\.txt|sse|json)$")
FORMAT_OF_PATH = {"/chat/completions": "chat", "/responses": "responses", "/v1/messages": "messages"}
LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


@dataclass
class Recording:
    name: str
    source: str
    format: str
    status: int
    streamed: bool
    body: bytes
    requests: list = field(default_factory=list)

    @property
    def kind(self):
        return "error" if self.status >= 400 else "stream" if self.streamed else "document"


class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    pass


Loader.add_multi_constructor("", lambda *_: None)


def files(root):
    git = ["git", "-C", str(root)]
    if not (root / "HEAD").is_file():
        yield from (
            (str(p.relative_to(root)), p.read_bytes())
            for p in sorted(root.rglob("*"))
            if WANTED.search(str(p))
        )
        return
    listing = subprocess.run(
        [*git, "ls-tree", "-r", "HEAD"], capture_output=True, text=True, check=True
    ).stdout
    with subprocess.Popen(
        [*git, "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as batch:
        for line in listing.splitlines():
            meta, path = line.split("\t")
            if WANTED.search(path):
                batch.stdin.write(meta.split()[2].encode() + b"\n")
                batch.stdin.flush()
                head = batch.stdout.readline().split()
                if head[1] != b"missing":
                    yield path, batch.stdout.read(int(head[2]) + 1)[:-1]


def from_cassette(path, data):
    if not any(ending.encode() in data for ending in FORMAT_OF_PATH):
        return
    for number, exchange in enumerate(yaml.load(data, Loader=Loader).get("interactions", [])):
        url, response = urlsplit(exchange["request"]["uri"]), exchange["response"]
        format = next((name for ending, name in FORMAT_OF_PATH.items() if url.path.endswith(ending)), None)
        if not format or exchange["request"]["method"] != "POST":
            continue
        body = (
            json.dumps(response["parsed_body"]) if "parsed_body" in response else response["body"]["string"]
        )
        body = body.encode() if isinstance(body, str) else body
        yield Recording(
            f"{path}#{number}",
            url.hostname,
            format,
            response["status"]["code"],
            body.lstrip()[:1] != b"{",
            body,
        )


def from_fixture(path, data):
    source = "vercel:" + path.split("packages/")[-1].split("/")[0]
    if path.endswith(".sse"):
        if b"chat.completion.chunk" in data:
            yield Recording(path, source, "chat", 200, True, data + b"\n\n")
        return
    try:
        events = (
            [json.loads(data)]
            if path.endswith(".json")
            else [json.loads(x) for x in data.splitlines() if x.strip()]
        )
        first = dict(events[0])
    except (ValueError, TypeError, IndexError):
        return
    if path.endswith(".json"):
        if first.get("type") == "message":
            yield Recording(path, source, "messages", 200, False, data)
        elif first.get("object") == "response":
            yield Recording(path, source, "responses", 200, False, data)
        elif "/responses/" in path and first.get("error"):
            yield Recording(path, source, "responses", 400, False, data)
        elif "message" in (first.get("choices") or [{}])[0]:
            yield Recording(path, source, "chat", 200, False, data)
        elif "/chat/" in path and first.get("error"):
            yield Recording(path, source, "chat", 400, False, data)
    elif format := {"message_start": "messages", "response.created": "responses"}.get(first.get("type")):
        replies, ended = [], True  # a file may hold several replies
        for event in events:
            if ended:
                replies.append("")
            replies[-1] += f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
            ended = event["type"] in LAST_EVENTS
        for number, reply in enumerate(replies):
            yield Recording(f"{path}#{number}", source, format, 200, True, reply.encode())
    elif any("delta" in (event.get("choices") or [{}])[0] for event in events):
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
        yield Recording(path, source, "chat", 200, True, body.encode())


def recordings(roots):
    seen = set()
    for root in roots:
        for path, data in files(root):
            for found in (from_cassette if path.endswith(".yaml") else from_fixture)(path, data):
                if found.body not in seen:
                    seen.add(found.body)
                    yield found
