"""The text of git's configuration files."""


def format_settings(settings: list[tuple[bytes, bytes]]) -> bytes:
    """Names are as `git config --list` gives them."""
    lines = []
    for name, value in settings:
        section, *middle, key = name.split(b".")
        subsection = b" " + _quoted(b".".join(middle)) if middle else b""
        lines.append(b"[%s%s]\n\t%s = %s\n" % (section, subsection, key, _quoted(value)))
    return b"".join(lines)


def _quoted(text: bytes) -> bytes:
    return b'"%s"' % text.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")


def parse_listing(listing: bytes) -> list[tuple[bytes, bytes]]:
    """From the output of `git config --null`."""
    entries = (entry.partition(b"\n") for entry in listing.split(b"\0")[:-1])
    return [(name, value if given else b"true") for name, given, value in entries]
