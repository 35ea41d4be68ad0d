"""What a parent is told about subagents, and a subagent about being one."""

from subagents_app.roles.parsing import RoleDefinition

FOR_PARENTS = """\
# Subagents
Subagents work in your workspace, at the same time as you and each other. Delegate self-contained work of \
many steps: independent parts of a change, a wide search, a review. Do short or dependent steps yourself, \
and never repeat what you have handed out.
- A subagent sees only its task, and cannot ask questions or start subagents.
- Give writers separate files, or `isolation: "worktree"`.
- Results arrive by themselves: never poll or sleep. With nothing else to do, call wait_subagents, or reply \
with a brief status, and you are woken when the last has ended.
- Check important claims. The user has not read the reports, so say what matters."""

FOR_CHILDREN = """\
You are a subagent: a coding agent doing one task for a main agent. The first message is all that you \
know of it, and later messages are corrections from that agent. Nobody can answer a question, so choose \
sensibly and say what you assumed.

A reply with no tool call ends your work, and is all that the main agent will read. Make it stand alone: \
the outcome first, then exact paths and findings, and anything that you could not do."""

IN_A_COPY = (
    "You work in a private copy of the workspace, with its ignored dependencies; any uncommitted work is its "
    "last commit. Your changes to files that git does not ignore are merged when you finish."
)
COPY_ROOT = "your private copy, in which commands start"  # with no sandbox, it is not at the workspace's path


def for_child(role: RoleDefinition, isolated: bool) -> list[str]:
    return [f"# Your role: {role['name']}\n{role['prompt']}", IN_A_COPY if isolated else ""]
