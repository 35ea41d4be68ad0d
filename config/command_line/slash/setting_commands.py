"""Commands that show and change a session's settings, and that set it to work."""

import re
from typing import Unpack

from config.command_line.frontend import wording
from config.command_line.frontend.conversation_state import OpenConversation
from sessions_app.actions import requests
from sessions_app.actions.planned_work import carry_out_plan
from sessions_app.actions.settings import Changes, change_settings
from sessions_app.common.errors import Rejected
from sessions_app.models import Permission, Session
from sessions_app.models.session import EFFORT
from sessions_app.resources import catalog

from .record import CommandReply, SlashCommand


def change(conversation: OpenConversation, **changes: Unpack[Changes]) -> Session:
    return change_settings(conversation.runtime.user, conversation.session(), **changes)


def checked_level(text: str) -> str:
    if (level := text.upper().replace("-", "_")) not in Permission.values:
        raise Rejected(f"The permission level must be one of {', '.join(Permission.values)}.")
    return level


def checked_effort(text: str) -> str:
    if not re.fullmatch(EFFORT, text):
        raise Rejected("The effort must be one word, such as low, medium, high or default.")
    return "" if text == "default" else text


def status(conversation: OpenConversation, _: str) -> CommandReply:
    session = conversation.session()
    facts = {
        f"Session {session.pk}": f"{session.title or 'untitled'}, {session.public_phase.lower()}",
        "Folder": session.workspace,
        "Model": f"{session.model}, at {session.effort or 'default'} effort",
        "Permissions": session.permission_level,
        "Allowed hosts": ", ".join(session.allowed_hosts) or "none",
        "Used": wording.spending(session),
        "Budget": f"{session.token_budget:,} tokens" if session.token_budget else "none",
    }
    return CommandReply("\n".join(f"{name}: {value}" for name, value in facts.items()))


def title(conversation: OpenConversation, text: str) -> CommandReply:
    return CommandReply(f"Title: {change(conversation, title=text).title or 'none yet'}")


def model(conversation: OpenConversation, name: str) -> CommandReply:
    if not name:
        return CommandReply(f"Set up here: {', '.join(catalog.model_choices()) or 'none'}")
    if conversation.session_id is None:  # the default model may be missing, and no session starts with that
        catalog.endpoint_for(name)
        conversation.options.model = name
    return CommandReply(f"Model: {change(conversation, model=name).model}")


def effort(conversation: OpenConversation, text: str) -> CommandReply:
    session = change(conversation, effort=checked_effort(text)) if text else conversation.session()
    return CommandReply(f"Effort: {session.effort or 'default'}")


def permissions(conversation: OpenConversation, text: str) -> CommandReply:
    return CommandReply(
        f"Permissions: {change(conversation, permission_level=checked_level(text)).permission_level}"
    )


def budget(conversation: OpenConversation, text: str) -> CommandReply:
    digits = text.replace(",", "").replace("_", "")
    if text != "none" and not re.fullmatch(r"[1-9][0-9]{0,17}", digits):
        raise Rejected("The budget must be a whole number of tokens above 0, or none.")
    tokens = change(conversation, token_budget=None if text == "none" else int(digits)).token_budget
    return CommandReply(f"Budget: {tokens:,} tokens" if tokens else "Budget: none")


def allow(conversation: OpenConversation, text: str) -> CommandReply:
    hosts = [] if text == "none" else [*conversation.session().allowed_hosts, *text.replace(",", " ").split()]
    return CommandReply(
        f"Allowed hosts: {', '.join(change(conversation, allowed_hosts=hosts).allowed_hosts) or 'none'}"
    )


def plan(conversation: OpenConversation, text: str) -> CommandReply:
    if (level := conversation.session().permission_level) != Permission.READ_ONLY:
        conversation.level_after_plan = level
    session = change(conversation, permission_level=Permission.READ_ONLY)
    if text:
        conversation.send(text, f"plan-{session.seq}")
    return CommandReply("It may now only read. /go carries out its plan.", starts_work=bool(text))


def go(conversation: OpenConversation, text: str) -> CommandReply:
    level = checked_level(text) if text else conversation.level_after_plan
    carry_out_plan(conversation.runtime.user, conversation.ready_session(), level)
    return CommandReply(f"Permissions: {level}", starts_work=True)


def retry(conversation: OpenConversation, _: str) -> CommandReply:
    requests.retry(conversation.ready_session())
    return CommandReply("It goes on from its last step.", starts_work=True)


COMMANDS = [
    SlashCommand("status", "", "Show the session's settings and what it has used", status),
    SlashCommand("title", "TEXT", "Rename the session", title),
    SlashCommand("model", "[NAME]", "Change the model, or list those that are set up", model),
    SlashCommand("effort", "low|medium|high|default", "Change how hard the model thinks", effort),
    SlashCommand("permissions", "LEVEL", "Change to READ_ONLY, ASK, READ_WRITE or FULL", permissions),
    SlashCommand("budget", "TOKENS|none", "Limit the tokens that the session may use in all", budget),
    SlashCommand("allow", "HOST...|none", "Let commands and web_fetch reach these hosts", allow),
    SlashCommand("plan", "[TASK]", "Let it only read, to make a plan", plan),
    SlashCommand("go", "[LEVEL]", "Carry out the plan", go),
    SlashCommand("retry", "", "Go on after a failure or a stop", retry),
]
