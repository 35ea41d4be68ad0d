"""The text of git's configuration files, and which of their settings are harmless or secret."""

import re

Setting = tuple[bytes, bytes]  # its name as `git config --list` gives it, and its value

# Settings that cannot make git run a program or read another settings file.
HARMLESS = re.compile(
    rb"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks
        |autocrlf|eol|safecrlf|whitespace|quotepath|longpaths|abbrev|sparsecheckout|sparsecheckoutcone)
    |extensions\.(objectformat|refstorage|worktreeconfig|relativeworktrees) | index\.(sparse|version)
    |(user|author|committer)\.(name|email) | init\.defaultbranch | advice\.\w+ | color\.ui
    |pull\.(rebase|ff) | push\.(default|autosetupremote) | fetch\.prune | merge\.(ff|conflictstyle)
    |rebase\.(autostash|autosquash|updaterefs) | rerere\.(enabled|autoupdate) | gc\.auto
    |remote\..*\.(url|fetch|tagopt|mirror|promisor|partialclonefilter)
    |branch\..*\.(remote|merge|rebase|description) | submodule\.(.*\.(url|branch)|(.*\.)?active)
    |lfs\.(repositoryformatversion|.*\.(access|locksverify))""",
    re.VERBOSE,
)
LFS_COMMAND = re.compile(rb"git-lfs (clean|smudge|filter-process)( --skip)?( -- %f)?")
_SECRET_NAME = re.compile(rb"credential\..*|http\.(.*\.)?(extraheader|cookiefile)|.*(token|smtppass|secret)")
# A token is often given as the user's name, with no password. Over ssh the name is no secret.
_URL_LOGIN = re.compile(rb"(?<=://)[^/:\s]*+:[^/\s]*@|(?<=http://)[^/\s]+@|(?<=https://)[^/\s]+@", re.I)


def without_credentials(settings: list[Setting]) -> list[Setting]:
    """Leave out the settings that hold a login, and take logins out of URLs."""
    return [
        (name, _URL_LOGIN.sub(b"", value))
        for name, value in settings
        if not _SECRET_NAME.fullmatch(name) and not _URL_LOGIN.search(name)
    ]


def format_settings(settings: list[Setting]) -> bytes:
    """Write the settings as a configuration file."""
    lines = []
    for name, value in settings:
        section, *middle, key = name.split(b".")
        subsection = b" " + _quoted(b".".join(middle)) if middle else b""
        lines.append(b"[%s%s]\n\t%s = %s\n" % (section, subsection, key, _quoted(value)))
    return b"".join(lines)


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def parse_listing(listing: bytes) -> list[Setting]:
    """Read the output of `git config --null --list`."""
    return [parse_entry(entry) for entry in listing.split(b"\0")[:-1]]


def parse_entry(entry: bytes) -> Setting:
    """Read one setting of such a listing. A name with no value means true."""
    name, given, value = entry.partition(b"\n")
    return name, value if given else b"true"
