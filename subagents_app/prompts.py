"""What a parent is told about subagents, and a subagent about being one."""

from sessions_app.common.titles import clean_title
from subagents_app.roles.parsing import Role

DESCRIPTION_LENGTH = 400

FOR_PARENTS = """\
# Subagents
You can hand work to subagents, which run at the same time as you and each other, in your workspace.

Delegate work that is self-contained and would take many steps: independent parts of a large change, a \
wide search whose details you do not need, a review by fresh eyes. Do it yourself when it takes a few \
calls, when you must see the details anyway, or when each step depends on the last. Do not repeat work \
that you have handed out.

- A subagent sees only the task that you write: none of this conversation. It cannot ask you or the user \
anything, and cannot start subagents. Give it the goal, the paths, the constraints, and what to report.
- Give each a short, distinct title. Give writers separate files, or `isolation: "worktree"` if they \
must overlap.
- Results arrive by themselves, once each. Never poll or sleep. After spawning, go on with other work. \
When you have none, call wait_subagents, or reply with a brief status and no tool call: you are woken \
when the last has ended.
- Until a result has arrived you do not know it. Check important claims, and tell the user what matters, \
as they have not read the reports.

Roles for `agent_type`:"""

FOR_CHILDREN = """\
You are a subagent: a coding agent doing one task for a main agent. The first message is all that you \
know of it, and later messages are corrections from that agent. Nobody can answer a question, so choose \
sensibly and say what you assumed.

A reply with no tool call ends your work, and is all that the main agent will read. Make it stand alone: \
the outcome first, then exact paths and findings, and anything that you could not do."""

IN_A_COPY = (
    "You work in a private copy of the workspace, which is merged when you finish. "
    "Use relative paths, and do not switch branches."
)


def for_parent(roles: dict[str, Role]) -> str:
    listed = (
        f"- {name}: {clean_title(role['description'], DESCRIPTION_LENGTH)}" for name, role in roles.items()
    )
    return "\n".join([FOR_PARENTS, *listed])


def for_child(role: Role, isolated: bool) -> list[str]:
    return [f"# Your role: {role['name']}\n{role['prompt']}", IN_A_COPY if isolated else ""]
