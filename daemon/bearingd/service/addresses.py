"""The addresses that users type: HOST:PORT for HTTP, and ZeroMQ endpoints."""

import ipaddress
from typing import NamedTuple

from bearingd.errors import InputError


class Address(NamedTuple):
    host: str
    port: int  # 0: any free one

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.strip().rpartition(":")
        port = "0" if port == "*" else port
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise InputError(f"{text!r} is not HOST:PORT, with a port up to 65535")
        # ZeroMQ binds to no host name, and this one needs no lookup.
        host = {"localhost": "127.0.0.1", "*": "0.0.0.0"}.get(host.lower(), host.strip("[]"))
        return cls(host, int(port))

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:  # the name of a host or an interface
            return self.host == "lo"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if self.is_ipv6 else f"{self.host}:{self.port}"


DEFAULT_HTTP = Address("127.0.0.1", 9750)


class Endpoint(NamedTuple):
    place: Address | str  # for TCP, or the path of an IPC socket

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        transport, _, rest = text.strip().partition("://")
        if transport.lower() == "tcp":
            return cls(Address.parse(rest))
        if transport.lower() == "ipc" and rest:
            return cls(rest)
        raise InputError(f"{text!r} is neither tcp://HOST:PORT nor ipc://PATH")

    @property
    def port(self) -> int | str:
        """What two endpoints must share to be in each other's way."""
        return self.place.port if isinstance(self.place, Address) else self.place

    def __str__(self) -> str:
        return f"tcp://{self.place}" if isinstance(self.place, Address) else f"ipc://{self.place}"
