"""The bytes behind a column of text. A quick look at them spares most cells a slower test."""

import numpy as np
import pyarrow as pa

_IS_PLAIN = np.array([bytes([code]).isalnum() for code in range(256)])


def may_contain(text: pa.StringArray, characters: bytes) -> bool:
    """False only if no cell has any of these.

    >>> may_contain(pa.array(["a b", "c"]), b", "), may_contain(pa.array(["ab", "c"]), b", ")
    (True, False)
    """
    content = joined_bytes(text).tobytes()
    return any(character in content for character in characters)


def starts_plainly(text: pa.StringArray) -> np.ndarray:
    """Which cells begin with a digit or an ASCII letter.

    >>> starts_plainly(pa.array(["=1", "", "1e3", "NGC 1", "-2", ""])[1:]).tolist()
    [False, True, True, False, False]
    """
    content, offsets = joined_bytes(text), _offsets(text)
    is_filled = offsets[1:] > offsets[:-1]
    if not len(content):
        return is_filled
    return is_filled & _IS_PLAIN.take(content.take(offsets[:-1] - offsets[0], mode="clip"))


def joined_bytes(text: pa.StringArray) -> np.ndarray:
    """All the cells end to end, without a copy."""
    offsets = _offsets(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def as_one_cell(content: bytes) -> pa.StringArray:
    """UTF-8, without a copy."""
    return pa.StringArray.from_buffers(1, pa.py_buffer(np.array([0, len(content)], np.int32)), pa.py_buffer(content))


def _offsets(text: pa.StringArray) -> np.ndarray:
    """Where each cell starts, and the last one ends."""
    return np.frombuffer(text.buffers()[1], np.int32)[text.offset : text.offset + len(text) + 1]
