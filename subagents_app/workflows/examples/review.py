"""Reviews each file that matches args["paths"] (a git pathspec), and has a second agent verify each finding.

It needs an agent for each file and one for each finding.
"""

import asyncio

FINDINGS = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {"line": {"type": "integer"}, "fault": {"type": "string"}},
        "required": ["line", "fault"],
    },
}
VERDICT = {
    "type": "object",
    "properties": {"real": {"type": "boolean"}, "why": {"type": "string"}},
    "required": ["real", "why"],
}
unreviewed = []


async def verify(path, finding):
    task = f"Verify this claim, and try to refute it. {path}:{finding['line']}: {finding['fault']}"
    verdict = await agent(task, "reviewer", title=f"Verify {path}", stage="verify", result_schema=VERDICT)
    # A claim that could not be verified is kept, and marked so.
    return {"path": path, **finding, **(verdict["result"] or {"real": None, "why": verdict["error"]})}


async def review(path):
    task = f"Review {path} for wrong results, lost data and security faults."
    found = await agent(task, "reviewer", title=f"Review {path}", stage="review", result_schema=FINDINGS)
    if found["status"] != "COMPLETED":
        unreviewed.append(path)
    return await asyncio.gather(*[verify(path, finding) for finding in found["result"] or []])


pathspec = (args or {}).get("paths", ".").replace("'", "'\\''")
listing = await shell(f"git -c core.quotePath=false ls-files -- '{pathspec}'")
assert listing["exit_code"] == 0, listing["output"]
paths = listing["output"].splitlines()
log(f"Reviewing {len(paths)} files")
claims = [claim for own in await asyncio.gather(*[review(path) for path in paths]) for claim in own]
findings = [claim for claim in claims if claim["real"] is not False]
{"findings": findings, "refuted": len(claims) - len(findings), "unreviewed": unreviewed}
