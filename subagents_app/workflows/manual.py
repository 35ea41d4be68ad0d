"""What a model reads about workflows only when it asks, or when its script has failed."""

MANUAL = """\
A script is Python with top-level await, but no yield and no subclasses of built-in types. Its last \
expression is its result, and must be JSON: keep it small. `args` holds what you passed.

- await agent(task, agent_type="default", title=, stage=, isolation=, hold=, check=, result_schema=, \
context=, model=, effort=) gives {"task_id", "child_session_id", "status", "result", "error", "files", \
"merge"}. status is COMPLETED, FAILED or CANCELLED: test it, as result is None unless COMPLETED. With \
result_schema, result is that JSON value, and else text. files lists the paths that it changed. stage \
groups agents for the user. With isolation, check runs on its work as merged with the workspace. It has \
three tries to pass, and is then FAILED, with the output in error.
- await followup(child_session_id, task, result_schema=None) gives the same, from an agent that \
remembers its work and keeps its copy, hold and check, also after FAILED. It does not count towards \
most_agents.
- await merge(task_id) merges held work if its check passes, and gives {"state", "branch", "conflicts"}, \
like an isolated agent's "merge". state is MERGED, UNCHANGED, HELD, CONFLICT, or SHELVED \
if the agent failed.
- await shell(command, workdir=, timeout_seconds=) gives {"exit_code", "output"}. Commands run one at a \
time.
- log(text) tells the user of progress.

Run things side by side with asyncio.gather(*calls), which takes no keywords. For several stages, write \
an async def for one item and gather that, so that no item waits for the others. asyncio also has \
create_task, wait and sleep, but no Semaphore, Lock or Queue. Import asyncio, json, re, math or \
collections before you use them. There are no files, network or environment, except through shell and \
agents. A call that cannot be made raises an exception. So does an agent past most_agents, so leave room \
in that. Agents that are still running when the script ends are cancelled."""
