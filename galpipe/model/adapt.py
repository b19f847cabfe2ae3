"""Carrying a model to a new code: transport its galaxies onto the training code's, fine-tune, and recalibrate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from galpipe.dataset.galaxies import TrainingData
from galpipe.dataset.sources import WorkOrTable, scope_of
from galpipe.errors import GalpipeError
from galpipe.model.answer import Answer, squared_pulls
from galpipe.model.card import Adaptation, Card
from galpipe.model.combine.pool import Pooled
from galpipe.model.fitting import STRICTNESS
from galpipe.model.intake import Intake, Options
from galpipe.model.model import Model
from galpipe.model.new_code import read_new_code
from galpipe.model.outliers import Outliers
from galpipe.model.training_set import TrainingSet
from galpipe.model.transport import Transport
from galpipe.nn.borrowing import borrowed_device
from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Batch, Examples, Galaxies
from galpipe.nn.network import Network
from galpipe.nn.recipe import FAST
from galpipe.nn.tensors import moved
from galpipe.nn.trainer import Trainer
from galpipe.tables.galaxies import Source
from galpipe.wording import Notify

STEPS, RATE, BATCH = 250, 3e-3, 128  # each member's batch has that many new galaxies, and as many old ones
MOST_VIEWS = 25  # of each new galaxy, or a small table would be learnt by heart
GIVEN_WIDTH, TARGET_WIDTH = 0.3, 1.0  # of the new galaxies' jitter, in each parameter's spread
FOLDS = 3
OLD_ROWS = 150_000  # training galaxies that are replayed, and that calibrate the combination
CHECKED_ROWS = 2000
# A code may behave otherwise away from its n known simulations. These were set with CAMELS-IllustrisTNG 1P in view.
FEW_FOR_ALL = 0.07  # this share of the prior, over sqrt(n), is added to every sigma
FEW_FOR_GALAXIES = 0.5  # a galaxy's variance grows by 1 + this / n
FEW_FOR_TESTS = 3  # and the d^2 and the dispersion that a catalog may have, likewise


def adapt(
    model: Model,
    table: Source,
    work: WorkOrTable,
    *,
    given: Mapping[str, float] | None = None,
    suite: str | None = None,
    notify: Notify = print,
) -> Model:
    """A model for a new code, from as little as one of its simulations. Use it with `same_code=True`.

    Args:
        model: One that was trained with the fast recipe.
        table: The new code's galaxies, with `simulation` and the true parameters: a path, DataFrame or astropy Table.
        work: The work folder, or the table, that has the model's training galaxies.
        given: Known parameters, where the table has no column for them.
        suite: A name for the new code. Its ingested galaxies, and catalogs in a tree, then need no `same_code`.
        notify: Is told of each conversion and assumption.
    """
    old = model.inference
    _require_adaptable(old.card)
    intake = Intake.open(table, old.domain, Options(given or {}, notify=notify))
    for assumption in intake.assumptions():
        notify(f"{intake.reader.name}: {assumption}.")
    new, names = read_new_code(intake, old.own.prior)

    with borrowed_device() as device:
        training_set = TrainingSet.of(_training_data(old.card, work), device)
        own = Adapter(training_set, old.own.network, old.card).answer(new)
        train, valid = training_set.train.x, training_set.valid.x
        outliers = Outliers.fit(own.network, old.outliers.density, train, training_set.log_mass, valid)
        outliers = outliers.admitting(own.network, own.encoding(new.thinned(OLD_ROWS).x))

    reader = intake.reader
    adaptation = Adaptation(
        source=Path(reader.name).name, suite=suite or reader.suite, simulations=names, galaxies=len(new)
    )
    card = old.card.model_copy(update={"adapted_on": adaptation, "synthetic": old.card.synthetic or reader.synthetic})
    return Model(replace(old, card=card, own=own, outliers=outliers))


@dataclass(frozen=True)
class Adapter:
    training_set: TrainingSet
    network: Network
    card: Card

    def answer(self, new: Galaxies) -> Answer:
        encoding, network = self._carry(new)
        # Neither the last hidden layer nor the error bars survive a change of code, so only the means are pooled.
        mocks = self.training_set.train.thinned(OLD_ROWS), self.training_set.valid
        answer = Answer.fit(network, encoding, self.training_set.prior, mocks, STRICTNESS, Pooled.MEANS)

        simulations = len(new.simulation.unique())
        excess = self._left_out_chi2(new).clamp(min=1) * (1 + FEW_FOR_GALAXIES / simulations)
        return replace(
            answer,
            error_factor=excess.sqrt(),
            shared_error=torch.full_like(excess, FEW_FOR_ALL / math.sqrt(simulations)),
            combination=answer.combination.loosened(excess, tests=1 + FEW_FOR_TESTS / simulations),
        )

    def _left_out_chi2(self, new: Galaxies) -> Tensor:
        """The whole adaptation again without each fold: of simulations, or of galaxies where there is only one."""
        fold = (new.simulation if new.simulation.any() else torch.arange(len(new))) % FOLDS
        squares = []
        for number in fold.unique():
            encoding, network = self._carry(new[fold != number])
            left_out = new[fold == number]
            posterior = network.each(encoding(left_out.x)).mixed()
            squares.append(squared_pulls(posterior, left_out.y))
        chi2 = torch.cat(squares).mean(0)
        return chi2.nan_to_num(float(chi2.nan_to_num(1).max()))  # a parameter without a truth takes the worst

    def _carry(self, new: Galaxies) -> tuple[Encoding, Network]:
        transport = Transport(self.training_set.response, self.training_set.train, len(self.card.properties))
        encoding = transport.encoding_for(new)
        return encoding, self._fine_tuned(replace(new, x=encoding(new.x)))

    def _fine_tuned(self, new: Galaxies) -> Network:
        """On the new galaxies, spread over the prior by the training code's response, beside as many old ones."""
        old, device = self.training_set.examples(self.card.settings.jitter), self.training_set.device
        response = moved(self.training_set.response, device)
        widths = torch.tensor([GIVEN_WIDTH] * len(response.given) + [TARGET_WIDTH] * new.y.shape[1], device=device)
        guesses = self.network.each(new.x).mixed().sample(1)[0]  # for feedback, which has no truth in a new code
        new = moved(replace(new, y=new.y.where(new.y.isfinite(), guesses)), device)

        def view(x: Tensor, y: Tensor) -> Batch:
            replayed, rows = old.view(x, y), torch.randint(len(new), x.shape[:2], device=device)
            new_x, new_y = response.jitter(new.x[rows], new.y[rows], widths)
            weights = [replayed.weight * torch.ones_like(y[..., :1]), new.weight[rows, None]]
            return Batch(torch.cat([replayed.x, new_x], 1), torch.cat([replayed.y, new_y], 1), torch.cat(weights, 1))

        examples = Examples(old.train.thinned(OLD_ROWS), new.thinned(CHECKED_ROWS), old.prior, view)
        epochs = min(STEPS * BATCH, MOST_VIEWS * len(new)) / len(examples.train)
        settings = replace(self.card.settings, epochs=epochs, batch=BATCH, learning_rate=RATE)
        trainer = Trainer(examples, settings, replace(self.network.recipe, least_epoch_steps=1), self.card.task.seed)
        trainer.network.load_state_dict(self.network.state_dict())
        trainer.run()
        return trainer.network.cpu()


def _require_adaptable(card: Card) -> None:
    if card.adapted_on:
        raise GalpipeError(
            "The model is adapted already. Adapt the original, on all the new code's simulations at once."
        )
    if card.likeness:
        raise GalpipeError("A model that was trained like a table cannot be adapted. Train one without --like.")
    if card.task.recipe != FAST.name or card.is_of_format_1:
        raise GalpipeError("Only a model of today's fast recipe can be adapted. Make one with galpipe train.")


def _training_data(card: Card, work: WorkOrTable) -> TrainingData:
    """Just the simulations that the model trained on, though the store may have grown since."""
    scope = scope_of(work, dict(card.task) | {"mass_cut": card.mass_cut}, "adapt")
    data = TrainingData.read(replace(scope, only=card.trained_on))
    if data.fingerprint != card.provenance["data"]:
        raise GalpipeError(
            f"{scope.manifest.work} lacks the galaxies that the model trained on. Name their --work, or train again."
        )
    return data
