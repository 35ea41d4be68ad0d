"""The tool in docs/tools.md works when it is saved as the page says, with no other change."""

import re
import shutil
from pathlib import Path

from tests.support.scripts import call, last, script

PROJECT = Path(__file__).parents[2]


async def test_one_file_adds_a_tool(alone, model, workspace, tmp_path):
    page, copy = (PROJECT / "docs/tools.md").read_text(), tmp_path / "project"
    for package in ("config", "sessions_app", "subagents_app"):
        shutil.copytree(PROJECT / package, copy / package)
    path, source = re.search(r"Save this as `(.+?)`.*?```python\n(.*?)```", page, re.DOTALL).groups()
    (copy / path).write_text(source)
    script(model, "counter", call("count_words", text="one two three"))
    alone.server.env["PYTHONPATH"] = str(copy)
    done = await alone.server.command("run", "[[counter]]", "--workspace", str(workspace))
    assert done.returncode == 0, done.stderr
    assert last(model, "counter").results("count_words") == ["3 words"]
