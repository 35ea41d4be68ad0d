"""Makes args["change"] in each file that matches args["paths"] (a git pathspec), with an agent for each.

A file's change lands only if the command args["check"] passes with it.
"""

import asyncio


async def migrate(path):
    task = f"In {path}, and no other file, make this change: {args['change']}"
    return await agent(task, "worker", title=path, stage="migrate", isolation="worktree", check=args["check"])


pathspec = args["paths"].replace("'", "'\\''")
listing = await shell(f"git -c core.quotePath=false ls-files -- '{pathspec}'")
assert listing["exit_code"] == 0, listing["output"]
paths = listing["output"].splitlines()
log(f"Migrating {len(paths)} files")
ended = await asyncio.gather(*[migrate(path) for path in paths])
failed = {path: each["error"][:300] for path, each in zip(paths, ended) if each["status"] != "COMPLETED"}
{"migrated": len(paths) - len(failed), "failed": failed}
