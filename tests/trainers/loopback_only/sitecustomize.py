"""Makes every Python process log the hosts that it looks up, binds or connects to, and refuse all but loopback."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def watch_sockets(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto", "socket.bind") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    with open(os.environ["SOCKET_LOG"], "a") as log:
        print(event, repr(host), file=log)
    if host not in LOOPBACK:
        raise PermissionError(f"{event} for {host!r}, which is not loopback")


sys.addaudithook(watch_sockets)
