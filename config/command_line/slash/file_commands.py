"""Commands that show a session's work, take it back, and save its transcript."""

from functools import partial
from pathlib import Path

from config.command_line.frontend.conversation_state import OpenConversation
from config.command_line.frontend.wording import listed
from sessions_app.actions import changes
from sessions_app.common.errors import NotFound, Rejected
from sessions_app.common.terminal_text import one_line
from sessions_app.models import Message, Role
from sessions_app.workspace.types.changes import Touched
from sessions_app.workspace.types.merges import Decision
from subagents_app.actions import decisions

from .record import CommandReply, SlashCommand

CHECK_OPTIONS = {"": None, "check=true": True, "check=false": False}


def diff(conversation: OpenConversation, _: str) -> CommandReply:
    patch = changes.patch(conversation.session()).decode(errors="replace")
    return CommandReply(patch.rstrip() or "The session has changed no file.")


def undo(conversation: OpenConversation, path: str) -> CommandReply:
    touched = changes.undo(conversation.session(), path.removeprefix("@").removeprefix("./") or None)
    return CommandReply(_report("Undone", touched))


def redo(conversation: OpenConversation, _: str) -> CommandReply:
    return CommandReply(_report("Brought back", changes.redo(conversation.session())))


def rewind(conversation: OpenConversation, number: str) -> CommandReply:
    session = conversation.session()
    said = Message.objects.shown().filter(session=session, role=Role.USER)
    if not (messages := list(said.values_list("id", "content"))):
        raise NotFound("You have sent no message yet.")
    if not number:
        lines = [f"{place:>3}  {one_line(content, 100)}" for place, (_, content) in enumerate(messages, 1)]
        return CommandReply("\n".join([*lines, "/rewind NUMBER goes back to before that message."]))
    by_number = {str(place): message for place, message in enumerate(messages, 1)} | {"last": messages[-1]}
    if number not in by_number:
        raise Rejected(f"Give a number from 1 to {len(messages)}, or last. /rewind lists the messages.")
    message_id, content = by_number[number]
    files = _report("Undone", changes.rewind(session, message_id))
    return CommandReply(
        f'Rewound to before "{one_line(content, 60)}". /redo takes that back.\n{files}', content
    )


def decide(decision: Decision, conversation: OpenConversation, words: str) -> CommandReply:
    number, _, option = " ".join(words.lower().split()).partition(" ")
    if option not in CHECK_OPTIONS:
        raise Rejected("After the subagent's number, give check=true, check=false or nothing.")
    digits = number.removeprefix("#")
    tasks = conversation.ready_session().executions  # a check needs a worker
    if not (digits.isdecimal() and len(digits) < 19 and (task := tasks.filter(pk=int(digits)).first())):
        raise NotFound("Give the number of one of this session's subagents, as in its line: #3.")
    merge, notes = decisions.decide(task.child, decision, check=CHECK_OPTIONS[option])
    return CommandReply("\n".join([f"The work of #{task.pk}: {merge['state'].lower()}.", *notes]))


def export(conversation: OpenConversation, name: str) -> CommandReply:
    from sessions_app.api.exports import as_json, as_markdown  # these load the REST framework

    session = conversation.session()
    path = Path(conversation.folder) / Path(name or f"session-{session.pk}.md").expanduser()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.writelines((as_json if path.suffix.lower() == ".json" else as_markdown)(session))
    except OSError as error:
        raise Rejected(f"{path} cannot be written ({error.strerror}). Name another file.") from None
    return CommandReply(f"Saved {path}")


def _report(verb: str, touched: Touched) -> str:
    names = [*touched["paths"], *touched["ignored"], *(f"git's {ref}" for ref in touched["refs"])]
    kept = [f"Kept {each['path']}: {each['reason']}" for each in touched["kept"]]
    return "\n".join([f"{verb}: {listed(names)}" if names else "No file was changed.", *kept])


COMMANDS = [
    SlashCommand("diff", "", "Show the session's changes", diff),
    SlashCommand("undo", "[PATH]", "Undo the session's changes, to one file or to all", undo),
    SlashCommand("rewind", "[NUMBER|last]", "Take history and files back to before a message", rewind),
    SlashCommand("redo", "", "Take back the latest undo or rewind", redo),
    SlashCommand("merge", "TASK [check=false]", "Take a subagent's unmerged work", partial(decide, "merge")),
    SlashCommand("drop", "TASK", "Give up a subagent's unmerged work", partial(decide, "drop")),
    SlashCommand("export", "[FILE]", "Save the transcript as Markdown, or as JSON in a .json file", export),
]
