"""Optuna dashboard on a work folder's studies, for their owner alone."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import parse_qs, quote
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna_dashboard

from galpipe.cluster.context import Launch
from galpipe.errors import GalpipeError
from galpipe.search import server
from galpipe.search.storage import Database, Journal


class Dashboard:
    """Shows the database while it answers, and the journal otherwise.

    Every user of a login node can reach its loopback, so each request must carry this run's token.
    """

    def __init__(self, work: Path) -> None:
        if not Launch.last(work):
            raise GalpipeError(f"Nothing has been launched in {work}. Launch first, or name another --work.")
        self.work, self.token = work, secrets.token_urlsafe(24)
        self._apps: dict[tuple[str, bool], WSGIApplication] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        name = f"galpipe-{environ['SERVER_PORT']}"
        if self._is_token(parse_qs(environ.get("QUERY_STRING", "")).get("token", [""])[0]):
            page = environ["PATH_INFO"] if environ["PATH_INFO"].startswith("/dashboard/") else "/dashboard"
            cookie = f"{name}={self.token}; Path=/; HttpOnly; SameSite=Strict"
            start_response("303 See Other", [("Set-Cookie", cookie), ("Location", quote(page))])
            return []
        cookies = dict(part.strip().partition("=")[::2] for part in environ.get("HTTP_COOKIE", "").split(";"))
        if not self._is_token(cookies.get(name, "")):
            start_response("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Open the address that `galpipe dashboard` printed, with its token."]
        if environ["REQUEST_METHOD"] in ("DELETE", "PUT") or environ["PATH_INFO"].endswith(("/tell", "/rename")):
            start_response("403 Forbidden", [("Content-Type", "application/json")])
            return [b'{"reason": "The workers own the studies; this dashboard only shows them."}']
        return self._app()(environ, start_response)

    def listen(self, port: int) -> WSGIServer:
        try:
            return make_server("127.0.0.1", port, self, _ThreadedHttp, _QuietHandler)
        except OSError as error:
            raise GalpipeError(f"Port {port} cannot be used ({error.strerror}). Choose another with --port.") from error

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.token.encode())

    def _app(self) -> WSGIApplication:
        launch = Launch.last(self.work)
        assert launch
        live = launch.storage_kind == "postgresql" and not (launch.ending or launch.is_copy) and self._answers(launch)
        if (key := (launch.id, live)) not in self._apps:
            storage = Database(self.work, launch.external, patience=0) if live else Journal(self.work)
            self._apps[key] = optuna_dashboard.wsgi(storage.backend)
        return self._apps[key]

    def _answers(self, launch: Launch) -> bool:
        try:
            server.check(self.work, launch.external)
        except GalpipeError:
            return False
        return True


class _ThreadedHttp(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *args: Any) -> None:
        """A request's line may hold the token."""
