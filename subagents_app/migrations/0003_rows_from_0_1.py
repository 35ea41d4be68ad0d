"""Converts the rows of release 0.1.0: each child's latest task, and each isolated task's `merge`."""

from django.db import migrations
from django.db.migrations.state import StateApps


def set_merge_states(apps: StateApps, schema_editor: object) -> None:
    tasks = apps.get_model("subagents_app", "SubagentExecution").objects.exclude(child__copy="")
    changes = apps.get_model("sessions_app", "FileChange").objects
    latest = dict(tasks.order_by("id").values_list("child_id", "id"))
    for task in tasks.filter(merge=None).select_related("child").iterator():
        own = changes.filter(session_id=task.child_id)
        unmerged = list(own.filter(unmerged=True).order_by("path").values_list("path", flat=True)[:1000])
        # Release 0.1.0 kept the outcome only in the note for the parent's model.
        was_merged = task.note == "Its changes were merged into your workspace."
        if task.ended_at is None:
            state = "PENDING"
        elif was_merged:
            state = "MERGED" if own.exists() else "UNCHANGED"
        elif task.status == "COMPLETED":
            state = "CONFLICT"
        else:
            state = "SHELVED" if unmerged or latest[task.child_id] != task.pk else "UNCHANGED"
        branch = f"retinue/{task.child.copy}" if state in ("CONFLICT", "SHELVED") else None
        conflicts = [path for path in unmerged if path in task.note] if state == "CONFLICT" else []
        task.merge = {"state": state, "branch": branch, "conflicts": conflicts}
        task.save(update_fields=["merge"])


class Migration(migrations.Migration):
    dependencies = [("subagents_app", "0002_tables_of_0_2")]
    operations = [
        migrations.RunSQL(
            "UPDATE sessions_app_session SET task_number = "
            "(SELECT max(id) FROM subagents_app_subagentexecution WHERE child_id = sessions_app_session.id)"
        ),
        migrations.RunPython(set_merge_states),
    ]
