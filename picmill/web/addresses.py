"""Which addresses a crawl may connect to."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

NAT64 = IPv6Network("64:ff9b::/96")


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # An IPv6 address that wraps an IPv4 one reaches whatever that one does.
        inner = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
        if inner:
            return is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


class Allowed:
    """Public addresses, and the private hosts that the user has named."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for host in hosts:
            try:
                self._networks.append(ip_network(host.strip("[]"), strict=False))
            except ValueError:
                self._names.add(host.lower().rstrip(".").replace("[", "").replace("]", ""))

    def permits(self, name: str, port: int, address: str) -> bool:
        """Whether `address`, which `name` resolved to, may be connected to."""
        name = name.lower().rstrip(".")
        if self._names & {name, f"{name}:{port}"}:
            return True
        parsed = ip_address(address)
        return is_public(parsed) or any(parsed in network for network in self._networks)
