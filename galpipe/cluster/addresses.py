"""Where other nodes can reach the database's."""

import socket

import psutil

from galpipe.cluster.postgres import CannotServe
from galpipe.cluster.slurm import this_node


def addresses(wanted: str | None) -> str:
    """Where other nodes may reach this one, as a list that PostgreSQL's clients try in turn.

    `wanted` is a network interface, or a host's name in which {node} stands for Slurm's name of this node.
    """
    node = this_node()
    interfaces = {
        name: [found.address for found in listed if found.family == socket.AF_INET]
        for name, listed in psutil.net_if_addrs().items()
    }
    if wanted:
        named = interfaces.get(wanted) or [name for name in [wanted.replace("{node}", node)] if _resolves(name)]
        if not named:
            raise CannotServe(
                f"{wanted!r} is neither a known host nor an interface of {node}, which has {', '.join(interfaces)}. "
                "Change address under [database] in the site file."
            )
        return ",".join(named)
    names = [name for name in (node, socket.gethostname()) if _resolves(name)]
    numbers = [number for listed in interfaces.values() for number in listed if not number.startswith("127.")]
    return ",".join(dict.fromkeys([*names, *numbers])) or "127.0.0.1"


def _resolves(name: str) -> bool:
    try:
        return bool(socket.getaddrinfo(name, None))
    except (OSError, UnicodeError):
        return False
