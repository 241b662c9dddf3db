"""Which addresses stay on this machine. The server shares this module."""

import ipaddress


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_local(address: str) -> bool:
    """For HOST:PORT, or a gRPC name such as dns:///HOST:PORT or unix:PATH."""
    return address.startswith("unix:") or is_loopback(address.removeprefix("dns:///").rpartition(":")[0])
