"""What the messages of several stages share."""

from collections.abc import Callable

Notify = Callable[[str], None]  # takes one line for the user


def silent(message: str) -> None:
    """A `Notify` for work that the user need not hear of."""


def counted(count: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "simulation"), counted(1200, "simulation")
    ('1 simulation', '1,200 simulations')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
