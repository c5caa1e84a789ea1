"""The service's socket. It is taken before the model loads, so that a busy port is known at once."""

import errno
import ipaddress
import socket

from speech_da.errors import InputError
from speech_da.serving.settings import KEY_VARIABLE, Settings


def listen(host: str, port: int, settings: Settings) -> socket.socket:
    """Clients that come early wait until the service runs."""
    bare = host.strip().strip("[]")
    try:
        if not bare:  # which would mean every address
            raise OSError(errno.EINVAL, "no address")
        listener = socket.create_server((bare, port), family=socket.AF_INET6 if ":" in bare else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: a name that cannot be encoded
        if (code := getattr(error, "errno", None)) in (errno.EADDRINUSE, errno.EACCES):
            cause = "is in use" if code == errno.EADDRINUSE else "is not open to this user"
            raise InputError(f"--port {port}: {cause} on {host}. Give another, or 0 for any free one.") from None
        raise InputError(
            f"--host {host}: is not an address of this machine. Give 127.0.0.1, or 0.0.0.0 for all, without a port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms for an ACK
    if settings.is_local and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        listener.close()
        raise InputError(
            f"--host {host}: without a key, anyone on the network could use the service. "
            f"Set ${KEY_VARIABLE}, or add --allow-anyone if that is what you want."
        )
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
