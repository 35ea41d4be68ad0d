"""An editor: the official TypeScript client of the Agent Client Protocol, with `retinue acp` as its agent."""

import asyncio
import atexit
import contextlib
import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import jsonschema_rs

from sessions_app.workspace.sandbox.programs import find_program
from tests.support.product import COMMAND, eventually

SENT_BY_AGENT = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
}
ANSWERS = {
    "initialize": "InitializeResponse",
    "session/new": "NewSessionResponse",
    "session/load": "LoadSessionResponse",
    "session/resume": "ResumeSessionResponse",
    "session/list": "ListSessionsResponse",
    "session/prompt": "PromptResponse",
    "session/set_mode": "SetSessionModeResponse",
    "session/set_config_option": "SetSessionConfigOptionResponse",
}


@cache
def installed_client():
    folder = Path(tempfile.mkdtemp(prefix="retinue-acp-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    shutil.copytree(Path(__file__).with_name("acp_client"), folder, dirs_exist_ok=True)
    node, npm = (find_program(name, package="nodejs") for name in ("node", "npm"))
    subprocess.run([node, npm, "install", "--silent", "--ignore-scripts"], cwd=folder, check=True)
    return node, folder


@cache
def validator(name):
    path = installed_client()[1] / "node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"
    return jsonschema_rs.validator_for(
        {"$defs": json.loads(path.read_text())["$defs"], "$ref": f"#/$defs/{name}"}
    )


class EditorError(Exception):
    """The agent's error: its code, then its message."""


class Editor:
    def __init__(self, process):
        self.process = process
        self.raw, self.updates, self.questions, self._answers = [], [], [], []

    async def listen(self):
        while line := await asyncio.to_thread(self.process.stdout.readline):
            event = json.loads(line)
            if "raw" in event:
                self.raw.append(event["raw"])
            elif "update" in event:
                self.updates.append(event["update"]["update"])
            elif "question" in event:
                self.questions.append(event["question"])
            else:
                self._answers[event["id"]].set_result(event)

    def _write(self, **command):
        print(json.dumps(command), file=self.process.stdin, flush=True)

    async def request(self, method, **params):
        self._answers.append(answer := asyncio.Future())
        self._write(id=len(self._answers) - 1, method=method, params=params)
        event = await asyncio.wait_for(answer, 90)
        if "error" in event:
            raise EditorError(event["error"]["code"], event["error"]["message"])
        validator(ANSWERS[method]).validate(event["result"])
        return event["result"]

    async def new(self, folder, servers=()):
        return (await self.request("session/new", cwd=str(folder), mcpServers=servers))["sessionId"]

    async def load(self, session, folder):
        return await self.request("session/load", sessionId=str(session), cwd=str(folder), mcpServers=[])

    async def prompt(self, session, text, *blocks):
        prompt = [{"type": "text", "text": text}, *blocks]
        return (await self.request("session/prompt", sessionId=str(session), prompt=prompt))["stopReason"]

    def cancel(self, session):
        self._write(method="session/cancel", params={"sessionId": session})

    async def question(self, number):
        await eventually(lambda: len(self.questions) > number, 60)
        return self.questions[number]

    def choose(self, number, kind):
        [option] = [each for each in self.questions[number]["options"] if each["kind"] == kind]
        self._write(id=number, outcome={"outcome": "selected", "optionId": option["optionId"]})

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update["content"]["text"] for update in self.of(kind))

    def calls(self):
        """Each tool call as the editor would now show it, by title."""
        calls = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in calls
                calls[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                calls[update["toolCallId"]] |= update
        return {call["title"]: call for call in calls.values()}


@contextlib.asynccontextmanager
async def open_editor(server, *options):
    """On leaving, the agent must end by itself, and all that it wrote must fit the protocol's schema."""
    node, folder = await asyncio.to_thread(installed_client)
    command = [node, folder / "relay.js", *COMMAND, "acp", *options]
    process = subprocess.Popen(
        command, env=server.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    server.processes.append(process)
    editor = Editor(process)
    listening = asyncio.create_task(editor.listen())
    try:
        editor.initialized = await editor.request("initialize", protocolVersion=1, clientCapabilities={})
        yield editor
    finally:
        process.stdin.close()
    await asyncio.wait_for(listening, 60)
    assert await asyncio.to_thread(process.wait) == 0
    for message in map(json.loads, editor.raw):
        if name := SENT_BY_AGENT.get(message.get("method")):
            validator(name).validate(message["params"])
