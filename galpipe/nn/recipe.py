"""Recipes: everything that makes one way of training differ from another. Planning reads them without torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from galpipe.errors import GalpipeError
from galpipe.nn.losses import Loss, likelihood_loss, moment_loss

if TYPE_CHECKING:
    from torch import Tensor

WARM_UP = 0.05  # of the steps


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of one network."""

    depth: int
    width: int
    dropout: float
    weight_decay: float
    learning_rate: float
    members: int
    epochs: float
    batch: int = 1024
    jitter: float = 0  # in each parameter's spread, times the root of the number of simulations
    flexibility: float = 0  # of the posterior's shape, from 0 to 1


class Range(NamedTuple):
    """What a search may try for one setting. Whole numbers at both ends mean a whole number."""

    low: float
    high: float
    step: float | None = None
    log: bool = False


# For a setting that a study asks to search: whether it is a whole number, and whether its scale is logarithmic.
KINDS_OF_RANGE = {
    "depth": (int, False),
    "width": (int, False),
    "dropout": (float, False),
    "flexibility": (float, False),
}
KINDS_OF_RANGE |= dict.fromkeys(["epochs", "jitter", "learning_rate", "weight_decay"], (float, True))


@dataclass(frozen=True)
class Recipe:
    name: str
    version: int  # raise it when a change to the method makes new trials incomparable with old ones

    flags_zeros: bool  # a zero becomes the typical value and a flag, rather than 1e-30
    whitens: bool  # inputs are decorrelated, as well as standardised

    activation: str  # one of network.ACTIVATIONS
    gain: float  # a layer's first weights are uniform within gain / sqrt(inputs)
    joint: bool  # the head gives a skewed joint posterior inside the prior, rather than two moments

    loss: Loss
    betas: tuple[float, float]  # of AdamW
    schedule: Callable[["Tensor"], "Tensor"]  # the share of the learning rate, from the share of the steps taken
    least_epoch_steps: int  # the batch shrinks to give a small dataset this many

    recalibrates: bool  # error bars are rescaled until they hold on simulations that were left out

    defaults: Settings
    space: Mapping[str, Range]
    random_trials: int  # before the sampler starts to learn
    prunes: bool
    must_beat_defaults: bool  # tuned settings are used only if they win by a standard error

    def settings(self, chosen: Mapping[str, Any]) -> Settings:
        """The defaults, except where `chosen` has a value.

        >>> FAST.settings({"width": 64, "depth": None, "suites": ["Astrid"]}).width
        64
        """
        names = [field.name for field in fields(Settings) if chosen.get(field.name) is not None]
        return replace(self.defaults, **{name: chosen[name] for name in names})


def constant(done: "Tensor") -> "Tensor":
    return done.new_ones(done.shape)


def warm_up_then_decay(done: "Tensor") -> "Tensor":
    """A short rise from zero, then a straight line back down to it."""
    return (done / WARM_UP).minimum((1 - done) / (1 - WARM_UP))


FAST = Recipe(
    name="fast",
    version=2,
    flags_zeros=True,
    whitens=True,
    activation="hardswish",
    gain=3**0.5,
    joint=True,
    loss=likelihood_loss,
    betas=(0.9, 0.99),
    schedule=warm_up_then_decay,
    least_epoch_steps=200,
    recalibrates=True,
    defaults=Settings(
        depth=3,
        width=128,
        dropout=0.0,
        weight_decay=1e-2,
        learning_rate=1e-2,
        members=4,
        epochs=2.5,
        jitter=5.0,
        flexibility=1.0,
    ),
    space={
        "jitter": Range(3.0, 20.0, log=True),
        "epochs": Range(1.5, 10.0, log=True),
        "flexibility": Range(0.0, 1.0, step=0.25),
        "weight_decay": Range(1e-3, 1.0, log=True),
    },
    random_trials=10,
    prunes=True,
    must_beat_defaults=True,
)

PAPER = Recipe(
    name="paper",
    version=1,
    flags_zeros=False,
    whitens=False,
    activation="leaky_relu",
    gain=1,
    joint=False,
    loss=moment_loss,
    betas=(0.5, 0.999),
    schedule=constant,
    least_epoch_steps=1,
    recalibrates=False,
    defaults=Settings(depth=2, width=256, dropout=0.2, weight_decay=1e-4, learning_rate=1e-3, members=1, epochs=40),
    space={
        "depth": Range(1, 5),
        "width": Range(4, 1500),
        "dropout": Range(0.2, 0.8),
        "weight_decay": Range(1e-8, 1.0, log=True),
        "learning_rate": Range(1e-5, 1e-1, log=True),
    },
    random_trials=30,
    prunes=False,
    must_beat_defaults=False,
)

RECIPES = {recipe.name: recipe for recipe in (FAST, PAPER)}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise GalpipeError(f"There is no recipe {name!r}. Choose {' or '.join(map(repr, RECIPES))}.")
    return RECIPES[name]
