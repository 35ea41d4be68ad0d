"""The words and colours that phases and statuses are shown in."""

from django.utils.translation import gettext_noop

# A tone names a colour and a shape in the style sheet.
PHASES = {
    "IDLE": ("idle", gettext_noop("Idle")),
    "RUNNING": ("running", gettext_noop("Running")),
    "RESUMING": ("running", gettext_noop("Resuming")),
    "RECOVERING": ("running", gettext_noop("Recovering")),
    "WAITING_SUBAGENTS": ("running", gettext_noop("Running")),
    "WAITING_APPROVAL": ("attention", gettext_noop("Needs approval")),
    "COMPLETED": ("done", gettext_noop("Completed")),
    "FAILED": ("failed", gettext_noop("Failed")),
    "CANCELLED": ("stopped", gettext_noop("Stopped")),
}
WAITS = {
    "runner": ("attention", gettext_noop("Waiting for your computer")),
    "provider": ("attention", gettext_noop("Retrying")),
}
PERMISSIONS = {
    "READ_ONLY": gettext_noop("Read only"),
    "ASK": gettext_noop("Ask first"),
    "READ_WRITE": gettext_noop("Read and write"),
    "FULL": gettext_noop("Full, with no sandbox"),
}
EFFORTS = {
    "": gettext_noop("The model's own"),
    "low": gettext_noop("Low"),
    "medium": gettext_noop("Medium"),
    "high": gettext_noop("High"),
}


def state_of(phase: str, waiting_for: str = "") -> tuple[str, str]:
    """The tone and the untranslated label for a phase or a task's status."""
    return WAITS[waiting_for] if phase == "RUNNING" and waiting_for in WAITS else PHASES[phase]
