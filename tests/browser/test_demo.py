import asyncio
import subprocess
import sys


async def test_the_demo_runs_in_a_browser_with_no_key(pytestconfig, tmp_path):
    command = [sys.executable, "-m", "tests.demo", "--screenshot", tmp_path / "demo.png"]
    await asyncio.to_thread(subprocess.run, command, cwd=pytestconfig.rootpath, check=True, timeout=240)
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
