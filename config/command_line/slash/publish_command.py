"""Publishing in two steps: one shows the work and where it would go, and the next pushes exactly that."""

from config.command_line.frontend.conversation_state import OpenConversation
from config.command_line.frontend.wording import listed
from sessions_app.common.errors import Conflict, Rejected
from sessions_app.models import SessionRepository
from sessions_app.workspace.types.publications import WorkPreview

from .record import CommandReply, SlashCommand

HINT = "BRANCH [URL] [--pr]"


def publish(conversation: OpenConversation, text: str) -> CommandReply:
    # Few conversations publish, and these load much.
    from sessions_app.actions import publishing
    from sessions_app.forges.remotes import check_branch, parse_remote

    conversation.unconfirmed = None
    words = [word for word in text.split() if word != "--pr"]
    if len(words) not in (1, 2) or any(word.startswith("-") for word in words):
        raise Rejected(f"Use /publish {HINT}. With --pr it opens a pull request too.")
    session, branch, pull_request = conversation.session(), words[0], "--pr" in text.split()
    check_branch(branch)
    shown = publishing.preview(session)
    known = SessionRepository.objects.filter(session=session).first()
    given = words[1] if len(words) == 2 else None if known else shown["origin"]
    if not (url := given or (known and known.url)):
        raise Rejected(f"The workspace has no remote. Give the repository's URL: /publish {HINT}")
    destination = parse_remote(url, is_admin=session.user.is_staff).url

    def push() -> str:
        done = publishing.publish(
            conversation.session(),
            branch=branch,
            pull_request=pull_request,
            repository=given,
            include_uncertain=True,  # they were pointed out, and `tree` holds the work to what was shown
            tree=shown["tree"],
        )
        return f"Pushed {done.commit[:12]} to {branch}." + (f"\nPull request: {done.url}" if done.url else "")

    conversation.unconfirmed = push
    ending = ", and opens a pull request" if pull_request else ""
    question = f"/confirm pushes this to the branch {branch} of {destination}{ending}."
    return CommandReply("\n".join([*_preview_lines(shown), question]))


def confirm(conversation: OpenConversation, _: str) -> CommandReply:
    action, conversation.unconfirmed = conversation.unconfirmed, None
    if not action:
        raise Conflict("There is nothing to confirm. /publish comes first.")
    return CommandReply(action())


def _preview_lines(shown: WorkPreview) -> list[str]:
    lines = [f"{file['path']}\n{file['diff']}" for file in shown["files"] if file["diff"]]
    for file in shown["files"]:
        doubt = " (it may hold others' changes too)" if file["uncertain"] else ""
        lines.append(f"{file['type'].lower()} {file['path']}{doubt}")
    if shown["commits"]:
        lines.append(f"With the commits: {listed(shown['commits'])}")
    if shown["left_out"]:
        lines.append(f"Left out: {listed(shown['left_out'])}")
    return lines or ["There is no uncommitted work."]


COMMANDS = [
    SlashCommand("publish", HINT, "Show the work that would be pushed to a new branch", publish),
    SlashCommand("confirm", "", "Push what /publish showed", confirm),
]
