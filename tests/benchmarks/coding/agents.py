"""How each system is started, and the work in its own tools. A call is a name and its arguments."""

import json
import re
import shlex
import sys
from pathlib import Path

import platformdirs

from sessions_app.workspace.sandbox import bubblewrap

from .work import THINK_SECONDS

PROMPT = "Go."


class Retinue:
    uses_model, spawn_options = True, {}

    def __init__(self, repository, edits, peers, home):
        self.repository, self.edits, self.peers, self.home = repository, edits, peers, home

    def launch(self, url):
        variables = {"RETINUE_MODEL": "openai:scripted", "OPENAI_BASE_URL": url}
        variables["XDG_CACHE_HOME"] = platformdirs.user_cache_dir()  # which has the programs that it fetched
        return [Path(sys.executable).with_name("retinue"), "run", PROMPT], variables

    def parent_calls(self, step, tasks, results):
        spawns = [
            ("spawn_subagent", {"agent_type": "worker", "task": task} | self.spawn_options) for task in tasks
        ]
        return [*spawns, ("wait_subagents", {})] if step == 0 else []

    def child_calls(self, edit):
        search, compile_it, diff = map(self.shell, (edit.search, edit.compile, edit.diff))
        return [search, self.read(edit), self.replace(edit), compile_it, diff]

    def shell(self, command):
        return "shell", {"command": command}

    def read(self, edit):
        return "read_file", {"path": edit.path}

    def replace(self, edit):
        return "edit_file", {"path": edit.path, "old_string": edit.old, "new_string": edit.new}


class RetinueIsolated(Retinue):
    spawn_options = {"isolation": "worktree"}


class Codex(Retinue):
    """In its sandbox. It is started without its npm wrapper, and with no cap on its subagents."""

    def launch(self, url):
        settings = {
            "model": "scripted",
            "model_provider": "bench",
            "model_providers.bench": f'{{name="bench", base_url="{url}", wire_api="responses"}}',
            "agents.max_threads": 1000,
            "analytics.enabled": "false",
            "features.plugins": "false",
        }
        program = next(self.peers.glob("node_modules/@openai/codex-linux-*/vendor/*/bin/codex"))
        options = [f"-c{name}={value}" for name, value in settings.items()]
        return [program, "exec", "--sandbox", "workspace-write", *options, PROMPT], {}

    def parent_calls(self, step, tasks, results):
        if step == 0:
            return [("multi_agent_v1.spawn_agent", {"message": task}) for task in tasks]
        started = re.findall(r"[\da-f]{8}-[\da-f-]{27}", " ".join(results)) if step == 1 else []
        return [
            ("multi_agent_v1.wait_agent", {"targets": [agent], "timeout_ms": 600_000}) for agent in started
        ]

    def shell(self, command):
        return "exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000}

    def read(self, edit):
        return self.shell(f"cat {edit.path}")

    def replace(self, edit):
        lines = ["*** Begin Patch", f"*** Update File: {edit.path}", "@@", f"-{edit.old}", f"+{edit.new}"]
        return self.shell("\n".join(["apply_patch <<'END'", *lines, "*** End Patch", "END"]))


class Opencode(Retinue):
    """With no language servers, formatters, plugins or model-made title, as the others have none."""

    def launch(self, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": url},
            "models": {"scripted": {}},
        }
        config = {"model": "bench/scripted", "provider": {"bench": provider}, "permission": "allow"}
        variables = {
            f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "DEFAULT_PLUGINS", "MODELS_FETCH")
        }
        variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(config | {"lsp": False, "formatter": False})
        program = min(map(str, self.peers.glob("node_modules/opencode-linux-*/bin/opencode")), key=len)
        return [program, "run", "--pure", "--title", "bench", PROMPT], variables

    def parent_calls(self, step, tasks, results):
        calls = [
            ("task", {"subagent_type": "general", "description": "child", "prompt": task}) for task in tasks
        ]
        return calls if step == 0 else []

    def shell(self, command):
        return "bash", {"command": command}

    def read(self, edit):
        return "read", {"filePath": str(self.repository / edit.path)}

    def replace(self, edit):
        return "edit", self.read(edit)[1] | {"oldString": edit.old, "newString": edit.new}


class Floor(Retinue):
    """The same commands and pauses in a shell, with no agent."""

    uses_model = False

    def launch(self, url):
        return ["bash", "-c", "".join(f"({self.script(edit)}) &\n" for edit in self.edits) + "wait"], {}

    def command(self, text):
        return text

    def script(self, edit):
        replace = f"sed -i 's/^{edit.old}$/{edit.new}/' {edit.path}"
        search, compile_it, diff = map(self.command, (edit.search, edit.compile, edit.diff))
        steps = [search, f"cat {edit.path}", replace, compile_it, diff, "true"]
        return "; ".join(f"sleep {THINK_SECONDS}; {step}" for step in steps)


class SandboxedFloor(Floor):
    """The floor, with each command in a shell in the smallest bubblewrap, which hides nothing."""

    def command(self, text):
        options = ["--unshare-all", "--share-net", "--dev-bind", "/", "/", "--proc", "/proc"]
        return shlex.join([bubblewrap.program(), *options, "bash", "-c", text])


class GitWorktree(Floor):
    """The floor, with each child in a `git worktree`. Only git's list of worktrees is changed in turns."""

    def script(self, edit):
        copy, git = self.home / f"copy-{edit.number}", f"git -C {self.repository}"
        before = f"flock ~ git worktree add -q --no-checkout --detach {copy}; cd {copy}; git reset -q --hard"
        after = f"git diff | {git} apply; cd ~; rm -r {copy}; flock ~ {git} worktree prune"
        return f"{before}; {super().script(edit)}; {after}"


SYSTEMS = {
    "floor": Floor,
    "sandboxed-floor": SandboxedFloor,
    "retinue": Retinue,
    "codex": Codex,
    "opencode": Opencode,
    "git-worktree": GitWorktree,
    "retinue-isolated": RetinueIsolated,
}
