"""Finding the PostgreSQL server: the user's own, or the work folder's wherever it now runs."""

import os
from pathlib import Path
from typing import Any

from galpipe import paths
from galpipe.errors import GalpipeError
from galpipe.files import read_json

FORMAT = 1
USER = "galpipe"
# Without these, a connection to a node that has died would hang for hours.
TIMEOUTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}


def own_server_named() -> bool:
    return bool(os.environ.get("GALPIPE_STORAGE"))


def connect(work: Path, external: bool) -> Any:
    """A new connection. The address is read each time, since the server may have moved."""
    import psycopg2

    if external:
        return psycopg2.connect(**TIMEOUTS | _named_server())
    try:
        address, password = read_json(paths.database_address(work), FORMAT), paths.database_password(work).read_text()
    except FileNotFoundError as error:
        raise psycopg2.OperationalError(f"no server is running for {work}") from error
    return psycopg2.connect(**address, user=USER, password=password, dbname="postgres", **TIMEOUTS)


def check(work: Path, external: bool) -> None:
    import psycopg2

    try:
        connect(work, external).close()
    except psycopg2.Error as error:
        source = "$GALPIPE_STORAGE" if external else str(paths.database_address(work))
        raise GalpipeError(
            f"The PostgreSQL server in {source} cannot be used: {' '.join(str(error).split())}. "
            "Start it, or fix the address."
        ) from None


def _named_server() -> dict[str, Any]:
    from sqlalchemy.engine import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(os.environ.get("GALPIPE_STORAGE", ""))
    except (ArgumentError, ValueError):
        url = None
    # No message quotes the address, which may hold a password; one with a bare @ spills into the host.
    if url is None or url.get_backend_name() not in ("postgresql", "postgres") or "@" in f"{url.host}{url.database}":
        raise GalpipeError(
            "$GALPIPE_STORAGE must name a PostgreSQL server, as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @ or / in the password written as %40 or %2F."
        )
    return url.translate_connect_args(username="user", database="dbname") | dict(url.query)
