"""Sessions of any size, made straight in the database."""

import json

from sessions_app.models import FileChange, Message
from tests.admin.rows import RESULT, family

REPLY = """\
Step {0}: **two** things stand out.

- `load()` reads twice
- [docs](https://example.com/)

```python
def load_{0}(path):
    return open(path).read()
```"""


def add(session, *messages):
    for message in messages:
        session.seq += 1
        message.session, message.seq = session, session.seq
    session.save()
    return Message.objects.bulk_create(messages)


def round_of(number, text, *calls):
    """A reply and the results of its calls, each given as a tool's name and its arguments."""
    made = [
        {"id": f"call_{n}", "name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
        for n, (name, given) in enumerate(calls)
    ]
    yield Message(role="ASSISTANT", round=number, content=text, tool_calls=made)
    for call in made:
        answer = {"tool_call_id": call["id"], "metadata": {"tool": call["name"]}}
        yield Message(role="TOOL", round=number, content=RESULT, **answer)


def big_session(user, children, rounds, running=0):
    """One round spawns all the children, each changes a file, and `rounds` more rounds follow their cards."""
    main = family(user, children)
    tasks = list(main.executions.order_by("id"))
    still_running = main.executions.filter(pk__in=[task.pk for task in tasks[:running]])
    still_running.update(status="RUNNING", ended_at=None)
    main.children.filter(tasks__in=still_running).update(phase="RUNNING")
    main.running_children, main.phase = running, "WAITING_SUBAGENTS" if running else "COMPLETED"
    spawns = round_of(1, "", *(("spawn_subagent", {"task": task.task}) for task in tasks))
    add(main, Message(role="USER", content="Audit it."), *spawns, *map(card, tasks[running:]))
    looks = ("read_file", {"path": "a.py"}), ("shell", {"command": "pytest -q"})
    add(main, *(message for n in range(rounds) for message in round_of(n + 2, REPLY.format(n), *looks)))
    change = {"root": main, "type": "MODIFIED", "lines_added": 1, "lines_deleted": 1}
    FileChange.objects.bulk_create(
        FileChange(session_id=task.child_id, path=f"src/{n // 2}.py", diff="@@ -1 +1 @@\n-a\n+b\n", **change)
        for n, task in enumerate(tasks)
    )
    return main


def card(task):
    fields = {
        "child_session_id": task.child_id,
        "execution_id": task.pk,
        "status": "COMPLETED",
        "title": task.title,
        "summary": RESULT[:600],
    }
    return Message(role="ASSISTANT", metadata={"backgroundSubagentCompletion": fields})
