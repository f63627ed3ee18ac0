"""Tells a public https address, which a project may name, from one that only the user may."""

import ipaddress
import re
import socket
from dataclasses import dataclass

from dlstrata.redaction import without_login

# Any other form is refused, so that git cannot read the address differently.
_ADDRESS = re.compile(
    r"(?P<scheme>https?|git)://(?P<login>[^/?#\\@\s]*@)?(?P<host>[a-z0-9-]+(?:\.[a-z0-9-]+)+)"
    r"(?::(?P<port>\d{1,5}))?(?P<path>/[\w.~+/-]*)",
    re.ASCII | re.IGNORECASE,
)
_PRIVATE_DOMAINS = ("localhost", "localdomain", "local", "internal", "lan", "home", "corp", "arpa")


class NotPublic(ValueError):
    pass


@dataclass(frozen=True)
class Address:
    url: str
    host: str
    port: int


def address(url: str) -> Address:
    """Check what can be told without the network. An http or git address is changed to https."""
    found = _ADDRESS.fullmatch(url)
    if not found or ".." in found["path"].split("/") or (found["port"] and found["scheme"] != "https"):
        raise NotPublic(f"{without_login(url)} is not a public https address")
    host, port = found["host"].lower(), int(found["port"] or 443)
    domain = host.rpartition(".")[2]
    # A host that ends in a number is an IP address, in one of many notations.
    if domain in _PRIVATE_DOMAINS or not 0 < port < 65536 or (domain[0].isdigit() and not is_global(host)):
        raise NotPublic(f"{host} is a local or private address")
    return Address("https" + url[found.end("scheme") :], host, port)


def look_up(target: Address) -> list[str]:
    """Return the host's IP addresses, which are all public. There are none where only a proxy knows them."""
    try:
        answers = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    found = list(dict.fromkeys(str(answer[4][0]) for answer in answers))
    if private := [one for one in found if not is_global(one)]:
        raise NotPublic(f"{target.host} is at {private[0]}, a local or private address")
    return found


def is_global(text: str) -> bool:
    try:
        found = ipaddress.ip_address(text)
    except ValueError:
        return False
    return bool((getattr(found, "ipv4_mapped", None) or found).is_global) and not found.is_multicast
