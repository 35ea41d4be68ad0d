"""The parts of the operating system that every sandbox shows, read-only."""

import functools
import glob
import os
from typing import NamedTuple

from sessions_app.workspace.files.folder import within

from .toolchains import SYSTEM

Mount = tuple[str, list[str]]  # where, and bubblewrap's options that put it there

NOT_SYSTEM = ("/usr/src", "/usr/local/src", "/usr/local/etc")  # where people keep projects and secrets
# The rest of /etc may hold passwords, even in files that everyone may read.
NEEDED_BY_ALL = "alternatives ld.so.cache passwd group nsswitch.conf localtime"
NEEDED_BY_COMMANDS = """hosts resolv.conf gai.conf os-release debian_version timezone services protocols
    mime.types ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted pki/tls/certs pki/tls/cert.pem
    pki/tls/openssl.cnf pki/ca-trust pki/java crypto-policies fonts java* maven/m2.conf maven/logging groovy
    php R texmf mono dotnet ghc* emacs ImageMagick* ghostscript libreoffice xml chromium.d firefox* clang*
    postgresql-common/user_clusters matplotlibrc papersize"""
STATE_OF_PROGRAMS = "/var/lib/texmf /var/lib/ghc /var/lib/gems /var/lib/ghostscript"


class SystemFiles(NamedTuple):
    mounts: list[Mount]
    copied: list[str]  # small files, as a copy takes much less time than a mount


@functools.cache
def basic_files() -> SystemFiles:
    """Enough for Retinue's own use of git and ripgrep."""
    return _found([*SYSTEM, *(f"/etc/{name}" for name in NEEDED_BY_ALL.split())])


@functools.cache
def command_files() -> SystemFiles:
    """What else the programs that are installed need in order to start."""
    return _found([*(f"/etc/{name}" for name in NEEDED_BY_COMMANDS.split()), *STATE_OF_PROGRAMS.split()])


def _found(patterns: list[str]) -> SystemFiles:
    mounts, copied = [], []
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        if os.path.islink(path) and within(os.path.realpath(path), "/usr"):
            mounts.append((path, ["--symlink", os.path.realpath(path), path]))
        elif os.path.isfile(path):
            copied.append(path)
        elif os.path.exists(path):
            mounts.append((path, ["--ro-bind-try", path, path]))
    return SystemFiles(mounts, copied)
