"""What became of a subagent's private copy, on its own page and on its parent's."""

from typing import Any

from django import template
from django.utils.translation import gettext_noop

from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.workspace.types.merges import AWAITING_DECISION, Merge
from subagents_app.actions.merges import LISTED_CONFLICTS, latest_details
from subagents_app.models import SubagentExecution

register = template.Library()

LABELS = {
    "MERGED": ("done", gettext_noop("Merged")),
    "UNCHANGED": ("idle", gettext_noop("No changes")),
    "HELD": ("attention", gettext_noop("Held")),
    "CONFLICT": ("attention", gettext_noop("Conflict")),
    "DROPPED": ("stopped", gettext_noop("Dropped")),
    "SHELVED": ("attention", gettext_noop("Not merged")),
}


@register.inclusion_tag("session/merge_state.html")
def merge_state(merge: Merge | None) -> dict[str, str]:
    tone, label = LABELS.get(merge["state"], ("", "")) if merge else ("", "")
    return {"tone": tone, "label": label}


@register.filter
def awaits_decision(merge: Merge | None) -> bool:
    return bool(merge and merge["state"] in AWAITING_DECISION)


@register.filter
def merge_of_card(card: Json) -> Merge | None:
    """The state as it is now. A card holds it as it was when the task ended."""
    tasks = SubagentExecution.objects.filter(pk=card["execution_id"])
    return tasks.values_list("merge", flat=True).first() if card.get("merge") else None


@register.inclusion_tag("session/unmerged_notice.html")
def unmerged_notice(session: Session, merge: Merge) -> dict[str, Any]:
    return {
        "session": session,
        "merge": merge,
        "conflicts": merge["conflicts"][:LISTED_CONFLICTS],
        "more_conflicts": max(0, len(merge["conflicts"]) - LISTED_CONFLICTS),
        "details": latest_details(session),
        "check": session.answer_rules.get("check"),
    }
