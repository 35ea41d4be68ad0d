"""A request to the sandbox's proxy is refused, or names one host, which is the one that is checked.

Only the parsing runs: nothing is resolved, and no connection is made.
"""

import h11

from sessions_app.common.hosts import NO_HOSTS, Allowlist, parse_rule
from sessions_app.proxy import relay
from sessions_app.proxy.command_proxy import _is_loopback, _target_of

ALLOWED = Allowlist(NO_HOSTS | {"session": ["*.example.com"]})
SEEDS = [
    b"CONNECT a.example.com:443 HTTP/1.1\r\nHost: a\r\nProxy-Authorization: Basic YTpi\r\n\r\n",
    b"CONNECT [::1]:80 HTTP/1.0\r\n\r\n",
    b"GET http://user:pw@A.Example.com.:80/a%20b?c#d HTTP/1.1\r\nHost: other\r\n\r\n",
    b"POST http://0x7f.1/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
    b"GET http://xn--bcher-kva.example/ HTTP/1.0\r\n\r\n",
]


def check(data):
    connection = h11.Connection(h11.SERVER)
    connection.receive_data(data)
    try:
        request = connection.next_event()
        if not isinstance(request, h11.Request):
            return
        destination, url = _target_of(request)
    except (h11.ProtocolError, ValueError):
        return
    _is_loopback(destination)
    assert parse_rule(str(destination)) == destination
    if ALLOWED.allows(destination):
        assert destination.host.endswith(".example.com") and destination.port in (80, 443)
    if url:  # this is what an upstream proxy is asked for
        assert (url.raw_host, url.port) == (destination.host, destination.port)
        assert url.host_port_subcomponent and url.raw_path_qs.startswith("/")
        relay._end_to_end(request, b"host")
