"""A web server that is asked for ranges of bytes, patiently and politely."""

import io
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import tenacity
import urllib3

from galpipe import __version__
from galpipe.catalog.remote.partial import PartialFile, Span
from galpipe.errors import GalpipeError

MAX_BYTES = 4 * 10**9  # of one field, or of one file from a server without ranges
MAX_RANGES = 100  # in one request; Apache takes 200
MAX_WAIT = 900  # seconds that Retry-After may ask for
TIMEOUT = 30  # seconds of silence
FIRST_WAIT = 0.5  # seconds, doubled at each retry up to TIMEOUT
ATTEMPTS = 10
ATTEMPTS_AT_FIRST_CONTACT = 4  # a server that has never answered is more likely mistyped than busy
BLOCK = 1 << 15

_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")


class Unavailable(GalpipeError):
    """One file cannot be had, though others may."""


class Refused(Unavailable):
    """The server has no such file, or keeps it private."""

    def __init__(self, url: str, response: requests.Response) -> None:
        super().__init__(f"{url}: {response.status_code} {response.reason}")
        self.private = response.status_code in (401, 403)


class Transient(Exception):
    """A failure that a later attempt may not meet."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Mirror:
    """Safe to share among threads. `url` is the address without its password."""

    def __init__(self, url: str, notify: Callable[[str], None] = print) -> None:
        self.url, self._login = _split_login(url)
        self.received = 0
        self.stopped = threading.Event()
        self._notify = notify
        self._ranges = MAX_RANGES
        self._has_answered = False
        self._sessions: dict[int, requests.Session] = {}

    def fill(self, path: str, file: PartialFile, spans: list[Span]) -> None:
        """Make `spans` of the remote file arrive in `file`. A server without ranges sends all of it."""

        def advance() -> None:
            gaps = file.gaps(spans)
            if not (asked := gaps[: self._ranges]):
                return
            self._request(f"{self.url}/{path}", file, asked)
            if file.gaps(spans) == gaps:
                if len(asked) == 1:
                    raise Transient("the server sent other bytes than were asked for")
                self._ranges = 1  # as object stores require

        def announce(state: tenacity.RetryCallState) -> None:
            self._notify(f"{path}: {_failure(state)}; trying again in {state.upcoming_sleep:.1f} s.")

        back_off = tenacity.wait_exponential(FIRST_WAIT, TIMEOUT) + tenacity.wait_random(0, FIRST_WAIT)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Transient),
            stop=lambda state: state.attempt_number >= (ATTEMPTS if self._has_answered else ATTEMPTS_AT_FIRST_CONTACT),
            wait=lambda state: max(back_off(state), _failure(state).retry_after),
            before_sleep=announce,
            sleep=tenacity.sleep_using_event(self.stopped),
            reraise=True,
        )
        try:
            while file.gaps(spans):
                retrying(advance)
        except Transient as error:
            raise GalpipeError(
                f"{self.url}/{path}: {error}. Check the address and the network, then repeat the command to resume."
            ) from error

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _request(self, url: str, file: PartialFile, spans: list[Span]) -> None:
        with self._get(url, spans) as response:
            if len(spans) > 1 and response.status_code in (200, 400, 416, 500, 501):
                return  # unread: it may be the whole file
            _check(url, response)
            response.raw.auto_close = False
            body = io.BufferedReader(response.raw)
            edition = response.headers.get("ETag") or response.headers.get("Last-Modified")
            if response.status_code == 206:
                for start, stop, size in _parts(response, body):
                    file.expect(size, edition)
                    if self._copy(body, file, start, stop) < stop:
                        raise Transient("the connection was lost")
            else:
                file.expect(None, object())
                if (size := self._copy(body, file, 0, MAX_BYTES)) == MAX_BYTES:
                    raise GalpipeError(f"{url} is over {MAX_BYTES:,} bytes, the limit for a file. Check --url.")
                file.size = size

    @contextmanager
    def _get(self, url: str, spans: list[Span]) -> Iterator[requests.Response]:
        self._heed_stop()
        headers = {
            "Range": "bytes=" + ",".join(f"{start}-{stop - 1}" for start, stop in spans),
            "Accept-Encoding": "identity",
            "User-Agent": f"galpipe/{__version__}",
        }
        session = self._sessions.setdefault(threading.get_ident(), requests.Session())
        try:
            with session.get(url, headers=headers, auth=self._login, stream=True, timeout=TIMEOUT) as response:
                self._has_answered = True
                yield response
        except requests.exceptions.SSLError as error:
            raise GalpipeError(
                f"{url}: no secure connection ({error}). REQUESTS_CA_BUNDLE can name your site's certificates."
            ) from error
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise Transient(f"the connection failed ({type(error).__name__})") from error

    def _copy(self, body: io.BufferedIOBase, file: PartialFile, start: int, stop: int) -> int:
        """Returns how far it got."""
        while data := body.read(min(BLOCK, stop - start)):
            self._heed_stop()
            file.store(start, data)
            start += len(data)
            self.received += len(data)
        return start

    def _heed_stop(self) -> None:
        if self.stopped.is_set():
            raise CancelledError


def _split_login(url: str) -> tuple[str, tuple[str, str] | None]:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = not (parts.query or parts.fragment or "@" in parts.path)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}", login
    # The address is left out, since a password in it could not be told from the rest.
    raise GalpipeError("--url is not like https://host/folder. In a password, write / as %2F, ? as %3F and # as %23.")


def _failure(state: Any) -> Transient:
    return state.outcome.exception()


def _check(url: str, response: requests.Response) -> None:
    answer = f"the server answered {response.status_code} {response.reason}"
    if response.status_code in (401, 403, 404, 410):
        raise Refused(url, response)
    if response.status_code in (408, 429, 500, 502, 503, 504):
        wait = 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
        if wait > MAX_WAIT:
            raise GalpipeError(f"{url}: {answer}, and asks for a wait of {wait:,.0f} s. Repeat the command later.")
        raise Transient(answer, wait)
    if response.status_code not in (200, 206):
        raise GalpipeError(f"{url}: {answer}. Check --url.")


def _parts(response: requests.Response, body: io.BufferedIOBase) -> Iterator[tuple[int, int, int]]:
    """The start, stop and file size of each part of a 206 answer (RFC 9110, 14.6), with `body` at its first byte."""
    span = _CONTENT_RANGE.search(response.headers.get("Content-Range", ""))
    line = b"\r\n"
    while line:
        if span and not line.strip():
            yield int(span[1]), int(span[2]) + 1, int(span[3])
            span = None
        line = body.readline(BLOCK)
        span = span or _CONTENT_RANGE.search(line.decode("latin-1"))
