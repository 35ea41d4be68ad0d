"""What each release's data folder holds: a parked parent, with one result unread and one child at work."""

from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, script, spawn, use

PROMPT = "[[lead]] Résumé 😀"


def play(model):
    """Returns the gates that hold the running child."""

    @model.role
    async def lead(turn):
        if turn.step:
            return Reply(f"seen {turn.text.count('RESULT(')}")
        return use(call("write_file", path="plan.md", content="plan\n"), spawn("writer:a"), spawn("held:b"))

    script(model, "writer", call("shell", command="sleep 1; echo made > made.txt"))
    return held(model)
