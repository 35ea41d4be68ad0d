"""A private network for a storm, in which each process of the cluster is a host of its own.

The storm runs in a network namespace that has no way out, with PostgreSQL, Redis and the model on its
loopback. Each host is a further namespace, joined to that one by a bridge. All vanish when the storm ends.
"""

import asyncio
import contextlib
import os
import subprocess
import sys

from config.processes.embedded_redis import redis_command
from sessions_app.workspace.operations.surveying import warm_up
from tests.support.services import Postgres

HUB = "10.77.0.1"
INSIDE = "CHAOS_HAS_OWN_NETWORK"
# The services listen on loopback, and trust only what comes from there.
TO_LOOPBACK = f"""
table ip hub {{
    chain arriving {{ type nat hook prerouting priority -100; ip daddr {HUB} dnat to 127.0.0.1; }}
    chain delivered {{ type nat hook input priority 100; iifname "hub" snat to 127.0.0.1; }}
}}
"""


def _run(*command, text=None):
    subprocess.run(command, input=text, text=True, check=True)


def enter_own_network():
    """Start this program again in new namespaces, and there set up the bridge. It needs root."""
    if INSIDE not in os.environ:
        redis_command()  # whatever has to be downloaded must be, before there is no way out
        warm_up()
        with contextlib.closing(Postgres()) as postgres:
            postgres.start()
        command = ["unshare", "--net", "--mount", *sys.orig_argv]
        os.execvpe(command[0], command, os.environ | {INSIDE: "1"})
    os.makedirs("/run/netns", exist_ok=True)
    _run("mount", "-t", "tmpfs", "tmpfs", "/run/netns")
    steps = f"link set lo up\nlink add hub type bridge\naddress add {HUB}/24 dev hub\nlink set hub up\n"
    _run("ip", "-batch", "-", text=steps)
    _run("sysctl", "-qw", "net.ipv4.conf.hub.route_localnet=1")
    _run("nft", "-f", "-", text=TO_LOOPBACK)


class NetworkHost:
    def __init__(self, number):
        self.name, self.address = f"host{number}", f"10.77.0.{number + 2}"
        self.prefix = ["ip", "netns", "exec", self.name]  # runs a command on this host
        outside = f"netns add {self.name}\nlink add {self.name} type veth peer name eth netns {self.name}\n"
        _run("ip", "-batch", "-", text=f"{outside}link set {self.name} master hub up\n")
        inside = f"link set lo up\naddress add {self.address}/24 dev eth\nlink set eth up\n"
        _run("ip", "-netns", self.name, "-batch", "-", text=inside)

    async def drop_packets(self, percent, seconds):
        """Lose that share of the packets in each direction, with no word to either side."""
        # Each is dropped where it arrives, as a sender is told of one that its own firewall drops.
        rule = f"numgen random mod 100 <= {percent - 1} drop"
        sides = {(*self.prefix, "nft"): 'iifname "eth"', ("nft",): f"ip saddr {self.address}"}
        for nft, match in sides.items():
            chain = f"chain arriving {{ type filter hook prerouting priority -300; {match} {rule}; }}"
            await asyncio.to_thread(_run, *nft, f"table ip {self.name} {{ {chain}; }}")
        await asyncio.sleep(seconds)
        for nft in sides:
            await asyncio.to_thread(_run, *nft, f"delete table ip {self.name}")
