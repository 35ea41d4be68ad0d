"""The demo's workflow: reviewers look at each module, and a second agent verifies each finding."""

from tests.support.scripts import call

PROMPT = "Review every module from four angles, and have a second agent verify each finding."
SCRIPT = """\
import asyncio

async def review(module, angle):
    found = await agent(f"Review {module} for {angle}.", title=f"{module}: {angle}", stage="Review")
    if found["status"] != "COMPLETED" or found["result"] == "Nothing found.":
        return None
    verdict = await agent(f"Verify in {module}: {found['result']}", title=f"Verify {module}", stage="Verify")
    log(f"{module}: {verdict['result']}")
    return f"{module}: {found['result']}" if verdict["result"] == "Confirmed." else None

modules = ["discounts.py", "shipping.py", "tax.py"]
angles = ["edge cases", "naming", "security", "speed"]
findings = await asyncio.gather(*[review(module, angle) for module in modules for angle in angles])
[finding for finding in findings if finding]
"""
FINDINGS = {
    "Review discounts.py for edge cases.": "A code of None raises an error.",
    "Review shipping.py for edge cases.": "An empty basket is charged for shipping.",
    "Review tax.py for speed.": "The rate could be cached.",
}
SUMMARY = """\
Twelve reviews gave three findings, of which two were confirmed:

- `shipping.py`: an empty basket is charged for shipping.
- `discounts.py`: a code of `None` raises an error.

The workflow's tab has its script, its spend and every agent's transcript.
"""


def is_reviewer(task):
    return task.startswith(("Review ", "Verify in ")) and task != PROMPT


def reviewer(turn, task):
    """What an agent of the workflow says, and the calls that it makes."""
    if not turn.step:
        module = next(word.rstrip(":") for word in task.split() if ".py" in word)
        return "", call("read_file", path=module)
    if task.startswith("Verify"):
        return ("Refuted." if "cached" in task else "Confirmed.",)
    return (FINDINGS.get(task, "Nothing found."),)


def lead(turn):
    if not turn.step:
        start = call("run_workflow", title="Review the modules", script=SCRIPT, most_agents=24)
        return "That is twelve reviews and their checks, so a script will run them.", start
    return (SUMMARY if "An empty basket is charged" in turn.text else "The workflow is running.",)
