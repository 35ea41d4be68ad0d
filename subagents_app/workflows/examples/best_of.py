"""Has args["n"] agents try args["task"] in private copies, and one more choose the attempt that is merged.

An attempt counts only if the command args["check"], where there is one, passes with it.
"""

import asyncio

task, check = args["task"], args.get("check", "")
tries = [
    agent(task, "worker", title=f"Attempt {n + 1}", stage="try", isolation="worktree", hold=True, check=check)
    for n in range(args.get("n", 3))
]
held = [each for each in await asyncio.gather(*tries) if each["merge"] and each["merge"]["state"] == "HELD"]
assert held, "No attempt completed with a change."

choice = {
    "type": "object",
    "properties": {"task_id": {"enum": [each["task_id"] for each in held]}, "why": {"type": "string"}},
    "required": ["task_id", "why"],
}
attempts = "\n\n".join(
    f"task_id {each['task_id']}, on the git branch {each['merge']['branch']}:\n{each['result']}"
    for each in held
)
question = f"Read each attempt with git show, and choose the best.\n\nThe task: {task}\n\n{attempts}"
judged = await agent(question, "reviewer", title="Choose", stage="choose", result_schema=choice)
assert judged["status"] == "COMPLETED", judged["error"]
{**judged["result"], "merge": await merge(judged["result"]["task_id"])}
