"""What someone is told on a machine that does not let bubblewrap start."""

from sessions_app.workspace.sandbox.setup_advice import advice_for
from tests.support.scenarios import put
from tests.support.scripts import script

ERROR = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
BLOCKED = f"""#!/bin/sh
[ "$1" = --help ] && exec echo --overlay
echo '{ERROR}' >&2
exit 1
"""


async def test_doctor_and_the_first_run_give_the_error_and_the_steps(alone, model, tmp_path):
    put(tmp_path, {"bin/bwrap": BLOCKED})
    (tmp_path / "bin/bwrap").chmod(0o755)
    server, steps = alone.server, advice_for(f"{tmp_path}/bin/bwrap")
    server.env["PATH"] = f"{tmp_path}/bin:{server.env['PATH']}"
    script(model, "plain")
    doctor = await server.command("doctor")
    run = await server.command("run", "[[plain]]", "--workspace", str(alone.workspace))
    for said in (doctor.stdout + doctor.stderr, run.stderr):
        assert said.count(ERROR) == 1 and " ".join(steps.split()) in " ".join(said.split())
