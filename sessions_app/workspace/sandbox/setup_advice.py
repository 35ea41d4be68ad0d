"""What to do on a machine that does not let bubblewrap start."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

APPARMOR = """\
AppArmor keeps it from making namespaces, as on Ubuntu 24.04 and later. To allow it, run:

printf '%s\\n' 'abi <abi/4.0>,' {profile} | sudo tee /etc/apparmor.d/retinue-bwrap
sudo apparmor_parser -r /etc/apparmor.d/retinue-bwrap
"""
CONTAINER = """\
A container blocks namespaces and mounts by default. Start it with these options:

--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
"""
CONTAINER_ON_APPARMOR = """\
Its host restricts user namespaces with AppArmor too. On the host, run:

sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
"""
SWITCHED_OFF = "User namespaces are switched off. To allow them, run:\n\nsudo sysctl -w {setting}\n"
UNKNOWN = "It needs user, mount and network namespaces, which systemd's RestrictNamespaces can forbid.\n"
AFTERWARDS = "Then start Retinue again."


def advice_for(program: str, root: Path = Path("/")) -> str:
    """The steps that let that bubblewrap start, going by the machine's settings under `root`."""

    def setting(name: str) -> str:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return ""

    is_restricted = setting("kernel.apparmor_restrict_unprivileged_userns") == "1"
    steps = [
        SWITCHED_OFF.format(setting=f"{name}={wanted}")
        for name, wanted in (("kernel.unprivileged_userns_clone", 1), ("user.max_user_namespaces", 15000))
        if setting(name) == "0"
    ]
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        steps += [CONTAINER, *([CONTAINER_ON_APPARMOR] if is_restricted else [])]
    elif is_restricted:
        profile = f'profile retinue-bwrap "{os.path.realpath(program)}" flags=(unconfined) {{ userns, }}'
        steps.append(APPARMOR.format(profile=shlex.quote(profile)))
    return "\n".join([*(steps or [UNKNOWN]), AFTERWARDS])
