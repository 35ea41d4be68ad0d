"""A session's permission level, model and effort, as the modes and options that an editor offers."""

from config.command_line.frontend.conversation_state import OpenConversation
from config.command_line.slash.setting_commands import change, checked_effort, checked_level
from sessions_app.common.errors import Rejected
from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.resources import catalog

MODES = {
    "READ_ONLY": ("Plan", "Reads and plans, and changes nothing"),
    "ASK": ("Ask", "Asks before each change and command"),
    "READ_WRITE": ("Edit", "Changes the workspace, and runs commands in a sandbox"),
    "FULL": ("Full access", "Runs commands with no sandbox"),
}
EFFORTS = ("default", "low", "medium", "high")


def selectors_of(session: Session) -> Json:
    """The `modes` and `configOptions` of a session. An editor that knows the second ignores the first."""
    modes = {level: {"name": name, "description": text} for level, (name, text) in MODES.items()}
    effort = session.effort or "default"
    models = {name: {"name": name} for name in (*catalog.model_choices(), session.model)}
    efforts = {name: {"name": name.capitalize()} for name in (*EFFORTS, effort)}
    return {
        "modes": {
            "currentModeId": session.permission_level,
            "availableModes": [{"id": level, **words} for level, words in modes.items()],
        },
        "configOptions": [
            _selector("mode", "mode", session.permission_level, modes),
            _selector("model", "model", session.model, models),
            _selector("effort", "thought_level", effort, efforts),
        ],
    }


def select(conversation: OpenConversation, option: str, value: str) -> Session:
    if option == "mode":
        return change(conversation, permission_level=checked_level(value))
    if option == "model":
        return change(conversation, model=value)
    if option == "effort":
        return change(conversation, effort=checked_effort(value))
    raise Rejected(f"There is no option {option[:80]!r}: there are mode, model and effort.")


def _selector(name: str, category: str, current: str, choices: dict[str, dict[str, str]]) -> Json:
    options = [{"value": value, **words} for value, words in choices.items()]
    shown = {"id": name, "name": name.capitalize(), "category": category}
    return shown | {"type": "select", "currentValue": current, "options": options}
