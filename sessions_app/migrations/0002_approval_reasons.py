"""Open calls name why they wait for approval by a code, where 0.1.0 kept the English sentence."""

from typing import Any

from django.db import migrations

CODES = {
    "This machine has no sandbox, so the command would run unconfined.": "no_sandbox",
    "The command wants to use the network.": "network",
    "This session asks before each change and command.": "ask_level",
}


def use_codes(apps: Any, schema_editor: Any) -> None:
    for session in (
        apps.get_model("sessions_app", "Session").objects.exclude(open_calls={}).only("open_calls")
    ):
        for call in session.open_calls.values():
            if "asked" in call:
                call["asked"] = CODES[call["asked"]]
        session.save(update_fields=["open_calls"])


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0001_initial")]
    operations = [migrations.RunPython(use_codes)]
