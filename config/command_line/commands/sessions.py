"""`retinue sessions`."""

import json
import sys

from config.command_line.frontend.launch import workspace_folder
from config.environment import SetupError
from config.processes import startup
from sessions_app.common.errors import Rejected


def sessions(user: str | None, words: list[str], workspace: str | None, limit: int, as_json: bool) -> None:
    folder, query = workspace and workspace_folder(workspace), " ".join(words)
    startup.load_django()
    startup.prepare_database()
    from config.command_line.frontend.session_choice import acting_admin, recent_sessions, session_lines

    try:
        found = list(recent_sessions(acting_admin(user), query, folder)[: limit + 1])
    except Rejected as error:
        raise SetupError(str(error)) from None
    if as_json:
        from sessions_app.api.schemas import SessionOut

        print(
            json.dumps(
                [SessionOut.from_orm(each).model_dump(mode="json") for each in found[:limit]], indent=2
            )
        )
    elif found:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        print("\n".join(session_lines(found[:limit], query)))
    else:
        print("No session has all those words." if query else "There are no sessions.", file=sys.stderr)
    if len(found) > limit:
        print(f"There are more than these {limit}. Raise --limit, or add words.", file=sys.stderr)
