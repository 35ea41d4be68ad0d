"""What the server says to a runner of another release, before it hangs up."""

from sessions_app.common.release import VERSION
from sessions_app.common.strings import Json
from sessions_app.runner.protocol import Offer

# A runner of 0.1.0 prints no text of the server's but the name of a folder that it lacks, between
# "Not serving" and "which is no folder". It exits on a list of calls that is no list.
NOTE_FOR_FIRST_RELEASE = (
    f"anything. The server runs Retinue {VERSION}: install that version here, and connect again. "
    "Until then it offers only this note"
)


def refusal() -> list[Json]:
    note = Offer(id=0, workspace=NOTE_FOR_FIRST_RELEASE, computer="", holder="")
    return [
        {"type": "version", "version": VERSION},
        {"type": "open", "calls": [note]},
        {"type": "open", "calls": None},
    ]
