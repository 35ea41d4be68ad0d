"""An upload is refused with a reason, or stays inside its folder."""

import tarfile

from tests.workspace_flows.test_unpacking import LAYOUTS, REFUSED, stays_inside_or_is_refused

SEEDS = [data.rstrip(b"\0") + bytes(1536) for data, _ in (*LAYOUTS.values(), *REFUSED.values())]


def with_tar_checksums(data):
    """Mend each header's checksum, or nearly every mutation would be refused for that alone."""
    mended = bytearray(data)
    for start in range(0, len(data) - 511, tarfile.BLOCKSIZE):
        if data[start + 257 : start + 262] == b"ustar":
            mended[start + 148 : start + 156] = b" " * 8
            mended[start + 148 : start + 155] = b"%06o\0" % sum(mended[start : start + tarfile.BLOCKSIZE])
    return bytes(mended)


def check(data):
    stays_inside_or_is_refused(with_tar_checksums(data))
