"""A local copy of a remote file, of which only some bytes have arrived."""

import io
import tempfile
from collections.abc import Iterable
from typing import Any

Span = tuple[int, int]  # the first byte, and the one after the last


class Absent(Exception):
    """A read met bytes that have not arrived."""

    def __init__(self, span: Span) -> None:
        self.span = span


def merge(spans: Iterable[Span], bridge: int = 0) -> list[Span]:
    """The same bytes in order, joined across gaps of at most `bridge` bytes.

    >>> merge([(8, 9), (0, 2), (3, 5)], bridge=1)
    [(0, 5), (8, 9)]
    """
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1] + bridge:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


class PartialFile(io.RawIOBase):
    """Reads like the whole file, but raises Absent rather than wait for the network.

    h5py holds one lock for all threads while it reads, so waiting in a read would stall every other download.
    """

    def __init__(self) -> None:
        self.size: int | None = None
        self._edition: object = None
        self._held: list[Span] = []
        self._bytes = tempfile.TemporaryFile()  # noqa: SIM115
        self._position = 0

    def expect(self, size: int | None, edition: object) -> None:
        """Forget what has arrived if the server has replaced the file since."""
        if (size, edition) != (self.size, self._edition):
            self.size, self._edition, self._held = size, edition, []

    def store(self, offset: int, data: bytes) -> None:
        self._bytes.seek(offset)
        self._bytes.write(data)
        self._held = merge([*self._held, (offset, offset + len(data))])

    def gaps(self, spans: Iterable[Span]) -> list[Span]:
        """The parts of `spans` that lie within the file and have not arrived."""
        if self.size is None:  # nothing has arrived, or a transfer of the whole file broke off
            return merge((max(start, 0), stop) for start, stop in spans)
        gaps = []
        for start, stop in merge(spans):
            start, stop = max(start, 0), min(stop, self.size)
            for first, last in [*self._held, (stop, stop)]:
                if start < min(first, stop):
                    gaps.append((start, min(first, stop)))
                start = max(start, last)
        return gaps

    def readinto(self, buffer: Any) -> int:
        span = (self._position, self._position + len(buffer))
        if self.gaps([span]):
            raise Absent(span)
        self._bytes.seek(self._position)
        count = self._bytes.readinto(buffer)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size or 0)[whence]
        return self._position

    def close(self) -> None:
        self._bytes.close()
        super().close()
