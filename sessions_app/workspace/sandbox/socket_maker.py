"""Makes sockets in its own network namespace, and hands them and the namespace to its parent.

A script of its own: socket_maker.py COUNT. Its stdin is a Unix socket, on which it sends the descriptors.
"""

import _socket  # importing `socket` would double the time that this takes
import os
import sys

if __name__ == "__main__":
    sockets = [_socket.socket() for _ in range(int(sys.argv[1]))]
    descriptors = [os.open("/proc/self/ns/net", os.O_RDONLY), *(each.fileno() for each in sockets)]
    packed = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    _socket.socket(fileno=0).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
