"""Cloning and pushing, with none of any repository's or user's settings, no hooks and no redirects."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from asgiref.sync import async_to_sync

from sessions_app.common.addresses import AddressRefused
from sessions_app.common.checked_requests import checked_route
from sessions_app.common.errors import Conflict, Forbidden, Rejected, TooLarge
from sessions_app.common.hosts import destination_of
from sessions_app.common.outbound import CA_VARIABLES
from sessions_app.workspace.files.trees import walk
from sessions_app.workspace.git.git_process import ENVIRONMENT, NO_PROGRAMS, execute, program
from sessions_app.workspace.git.mounts import as_variables
from sessions_app.workspace.types import WorkspaceError

from .remotes import Remote

TIMEOUT = 600
MOST_KNOWN = 5000
BLOCK = 4096  # what an empty file counts for, as inodes run out too
MOST_PRINTED, LONGEST_ERROR = 16 << 20, 1000
# A few small objects can describe more files than any machine has memory for.
MEMORY_LIMIT = ("/bin/sh", "-c", 'ulimit -d 4194304 2>/dev/null; exec "$@"', "sh")


class Transfer:
    """Git, set up to reach one remote under the rule on addresses, and to put `most_bytes` in `scratch`."""

    def __init__(self, remote: Remote, scratch: Path, most_bytes: int) -> None:
        self.remote, self.scratch, self.most_bytes = remote, scratch, most_bytes
        self._disk_used_at_first = shutil.disk_usage(scratch).used
        settings = {"http.followRedirects": "false", "http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        self.environment = ENVIRONMENT | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        self.environment["GIT_CEILING_DIRECTORIES"] = str(scratch.parent)
        if remote.is_web:
            settings |= _web_settings(remote)
            self.environment["GIT_ALLOW_PROTOCOL"] = remote.url.partition(":")[0]
        else:
            self.environment |= {
                name: os.environ[name] for name in ("PATH", "HOME", "SSH_AUTH_SOCK") if name in os.environ
            }
            self.environment |= {
                "GIT_ALLOW_PROTOCOL": "ssh:git:file",
                "GIT_SSH_COMMAND": "ssh -o BatchMode=yes",
            }
        # Variables, unlike arguments, cannot be read by the machine's other users.
        self.environment |= as_variables(
            [(name.encode(), value.encode()) for name, value in settings.items()]
        )

    def git(self, *arguments: str, input: bytes | None = None) -> str:
        """Run git in the scratch folder. Raises Rejected with git's own words if it fails."""
        command = [*MEMORY_LIMIT, program(), *NO_PROGRAMS, *arguments]
        # A remote can make git print without end, so the output is kept out of this process's memory.
        with TemporaryFile(dir=self.scratch) as printed, TemporaryFile(dir=self.scratch) as errors:

            def watch() -> None:
                if max(os.fstat(file.fileno()).st_size for file in (printed, errors)) > MOST_PRINTED:
                    raise TooLarge(f"{self.remote.url} sent over {MOST_PRINTED >> 20} MiB of text.")
                # The folder cannot have grown by more than the whole disk has, which is far quicker to ask.
                if shutil.disk_usage(self.scratch).used - self._disk_used_at_first > self.most_bytes:
                    self.refuse_if_too_large()

            options: dict[str, Any] = {"cwd": self.scratch, "stdout": printed, "stderr": errors}
            try:
                done = execute(command, TIMEOUT, env=self.environment, input=input, watch=watch, **options)
            except WorkspaceError:
                raise Rejected(f"{self.remote.url} took over {TIMEOUT // 60} minutes.") from None
            watch()
            if done.returncode:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - LONGEST_ERROR))
                said = " ".join(errors.read().decode(errors="replace").split())
                has_no_login = self.remote.is_web and not self.remote.login
                advice = " If it needs a login, save a git token for its host." * has_no_login
                raise Rejected(f"git {arguments[0]} failed for {self.remote.url}: {said}{advice}")
            printed.seek(0)
            return printed.read(MOST_PRINTED).decode(errors="surrogateescape")

    def refuse_if_too_large(self) -> None:
        entries = (entry for entry in walk(self.scratch) if not entry.finished)
        if sum(max(entry.status.st_blocks * 512, BLOCK) for entry in entries) > self.most_bytes:
            raise TooLarge(
                f"The repository is over the {self.most_bytes >> 20:,} MiB that your disk quota allows."
            )


def _web_settings(remote: Remote) -> dict[str, str]:
    destination = destination_of(remote.url)
    try:
        addresses, proxy = async_to_sync(checked_route)(
            remote.url.partition(":")[0], destination, remote.widest
        )
    except AddressRefused as error:
        raise Forbidden(str(error)) from None
    except OSError as error:
        raise Rejected(f"{destination.host} cannot be found: {error.strerror or error}.") from None
    settings = {"http.proxy": proxy or ""}
    if addresses and ":" not in destination.host:  # a second lookup could give other addresses
        listed = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
        settings["http.curloptResolve"] = f"{destination.host}:{destination.port}:{listed}"
    for name, value in remote.authorization.items():
        settings["http.extraHeader"] = f"{name}: {value}"
    for path in filter(None, map(os.environ.get, ("SSL_CERT_FILE", *CA_VARIABLES, "GIT_SSL_CAINFO"))):
        settings["http.sslCAPath" if os.path.isdir(path) else "http.sslCAInfo"] = path
    return settings


def clone(remote: Remote, branch: str | None, scratch: Path, most_bytes: int) -> Path:
    """Clone into a new folder in `scratch`, and return that."""
    options = ["--quiet", "--no-local", *([f"--branch={branch}"] if branch else [])]
    transfer = Transfer(remote, scratch, most_bytes)
    transfer.git("clone", *options, "--", remote.url, "clone")
    transfer.refuse_if_too_large()  # what others freed meanwhile may have hidden its growth
    return scratch / "clone"


class Push:
    """A push from a repository of Retinue's own, in `scratch`, which first fetches the remote's commits."""

    def __init__(self, remote: Remote, scratch: Path, most_bytes: int, object_format: str) -> None:
        self._git = Transfer(remote, scratch, most_bytes).git
        self._git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        self._git("remote", "add", "--", "origin", remote.url)
        listing = self._git("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*")
        self.branches: dict[str, str] = {}  # commits, by name
        self.default_branch = ""
        for value, _, name in (line.partition("\t") for line in listing.splitlines()):
            if value.startswith("ref: refs/heads/") and name == "HEAD":
                self.default_branch = value.removeprefix("ref: refs/heads/")
            elif name.startswith("refs/heads/") and not value.startswith("ref: "):
                self.branches[name.removeprefix("refs/heads/")] = value

    def fetch(self) -> list[str]:
        """Fetch the remote's history, without the files' contents. Returns its tips and latest commits."""
        if not self.branches:
            return []
        self._git("fetch", "--quiet", "--no-tags", "--filter=blob:none", "origin")
        latest = self._git("rev-list", f"--max-count={MOST_KNOWN}", "--all").split()
        return list(dict.fromkeys([*latest, *list(self.branches.values())[:MOST_KNOWN]]))

    def add(self, pack: bytes) -> None:
        self._git("index-pack", "--stdin", input=pack)

    def contains(self, commit: str, ancestor: str) -> bool:
        return not self._git("rev-list", "--max-count=1", ancestor, f"^{commit}")

    def on_top_of(self, tip: str, commit: str, head: str) -> str:
        """A commit that follows `tip` and has the files of `commit`, which is `head` or its child."""
        if self.contains(commit, tip):
            return commit
        parents = [tip] if not head or self.contains(tip, head) else [tip, head]
        if parents == [tip] and not self._git("diff-tree", "--no-renames", tip, commit):
            return tip
        headers, _, message = self._git("cat-file", "commit", commit).partition("\n\n")
        kept = [line for line in headers.split("\n") if line.startswith(("tree ", "author ", "committer "))]
        text = "\n".join([kept[0], *(f"parent {parent}" for parent in parents), *kept[1:], "", message])
        written = text.encode(errors="surrogateescape")
        return self._git("hash-object", "-w", "-tcommit", "--stdin", input=written).strip()

    def send(self, commit: str, branch: str) -> None:
        """Push, never by force."""
        try:
            self._git("push", "--quiet", "--no-thin", "origin", f"{commit}:refs/heads/{branch}")
        except Rejected as error:
            raise Conflict(str(error)) from None
