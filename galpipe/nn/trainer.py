"""One trainer for every recipe. A step touches only tensors that are already on the device."""

import copy
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from galpipe.errors import GalpipeError
from galpipe.nn import checkpoint
from galpipe.nn.adam import Adam
from galpipe.nn.cuda import graphed
from galpipe.nn.device import has_bfloat16
from galpipe.nn.examples import Examples, withheld
from galpipe.nn.network import Network
from galpipe.nn.recipe import Recipe, Settings

MIN_LAPS = 8
MIN_BATCH = 32
CHECKPOINT_SECONDS = 15.0
GOLDEN_RATIO = (5**0.5 - 1) / 2

Report = Callable[[int, float], None]  # is told each lap's number and validation loss


class Diverged(GalpipeError):
    pass


class Trainer:
    """Trains in laps, validates after each, and keeps the best lap's weights."""

    def __init__(self, examples: Examples, settings: Settings, recipe: Recipe, seed: int = 0, before: int = 0) -> None:
        """`before` counts the members of the same ensemble that other trainers train."""
        self.prior = examples.prior
        self.train, self.valid, self.view = examples.train, examples.valid, examples.view
        self.settings, self.loss, self.seed = settings, recipe.loss, seed
        self.device = self.train.x.device
        self.bfloat16 = has_bfloat16(self.device)

        batch = min(settings.batch, max(MIN_BATCH, len(self.train) // recipe.least_epoch_steps))
        # Pruning compares trials at the same share of their schedules, so that a longer one is at no disadvantage.
        self.laps = MIN_LAPS if recipe.prunes else max(MIN_LAPS, math.ceil(settings.epochs))
        self.lap_steps = math.ceil(settings.epochs * len(self.train) / batch / self.laps)
        steps = self.laps * self.lap_steps
        rate = settings.learning_rate * math.sqrt(batch / settings.batch)  # a smaller batch has noisier gradients
        self.rates = (rate * recipe.schedule((torch.arange(steps) + 0.5) / steps)).to(self.device)

        torch.manual_seed(seed)
        self.network = Network(self.valid.x.shape[1], examples.prior, settings, recipe).to(self.device)
        self.weights = list(self.network.parameters())
        self.best = [weight.detach().clone() for weight in self.weights]
        self.adam = Adam(self.weights, recipe.betas, settings.weight_decay)

        shares = (self.train.weight * ~withheld(self.train.simulation, settings.members, before)).double().cumsum(1)
        self.cumulative = shares / shares[:, -1:]  # (members, galaxies)
        self.batches = self.train.simulation.new_zeros(self.lap_steps, settings.members, batch)
        self.steps_taken = self.train.simulation.new_zeros(1)
        self.loss_sum = self.train.y.new_zeros(())  # over this lap's steps
        self.training_losses = torch.full((self.laps,), torch.inf)
        self.validation_losses = torch.full((self.laps,), torch.inf)

    def gradients(self) -> Sequence[Tensor]:
        rows = self.batches.index_select(0, self.steps_taken % self.lap_steps)[0]  # (members, batch)
        x, y, weight = self.view(functional.embedding(rows, self.train.x), functional.embedding(rows, self.train.y))
        loss = self.loss(self.network(x, self.bfloat16), y, weight).sum()
        self.loss_sum += loss.detach()
        return torch.autograd.grad(loss, self.weights)

    def step(self) -> None:
        self.adam.step(self.gradients(), self.rates.index_select(0, self.steps_taken)[0])
        self.steps_taken += 1

    def run(self, report: Report | None = None, resume: Path | None = None) -> float:
        """Train to the end, and return the best validation loss. `resume` is a checkpoint to use and to update."""
        lasting = [*self.state, *self.best, self.training_losses, self.validation_losses]
        if resume and checkpoint.restore(resume, lasting):
            logging.getLogger(__name__).info("Resuming from the checkpoint at step %d", int(self.steps_taken))
        step, saved = self.step, time.monotonic()
        first = int(self.steps_taken) // self.lap_steps
        for lap in range(first, self.laps):
            self.draw_batches(lap)
            self.network.train()
            if lap == first and self.device.type == "cuda":
                step = graphed(self.step, self.state)
            torch.manual_seed(hash((self.seed, lap)))
            for _ in range(self.lap_steps):
                step()
            loss = self._validate(lap)
            if resume and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                checkpoint.write(resume, lasting)
                saved = time.monotonic()
            if report:
                report(lap, loss)
        for weight, best in zip(self.weights, self.best, strict=True):
            weight.detach().copy_(best)
        self.network.eval()
        return float(self.validation_losses.min())

    def joined_by(self, others: Sequence["Trainer"], recipe: Recipe) -> "Trainer":
        """A copy whose trained network also has the others' members."""
        joined = copy.copy(self)
        joined.network = Network.joined([one.network for one in (self, *others)], self.prior, recipe).to(self.device)
        joined.settings = replace(self.settings, members=joined.network.members)
        return joined

    @property
    def state(self) -> list[Tensor]:
        """All that a step changes."""
        return [*self.weights, *self.adam.state, self.steps_taken, self.loss_sum]

    def draw_batches(self, lap: int) -> None:
        """Evenly spaced galaxies, shuffled: weights are met exactly, and each lap falls between the last ones."""
        generator = torch.Generator(self.device).manual_seed(hash((lap, self.seed)))
        count = self.batches[:, 0].numel()
        for member, cumulative in enumerate(self.cumulative):
            offset = GOLDEN_RATIO * (1 + lap + member * self.laps) % 1
            points = (torch.arange(count, dtype=torch.float64, device=self.device) + offset) / count
            order = torch.randperm(count, generator=generator, device=self.device)
            self.batches[:, member] = torch.searchsorted(cumulative, points)[order].view(self.lap_steps, -1)

    def validation_loss(self) -> float:
        """The ensemble's, with the weights as they are now."""
        posterior = self.network.eval().each(self.valid.x).mixed()
        return float(self.loss(posterior, self.valid.y, self.valid.weight[:, None]))

    def _validate(self, lap: int) -> float:
        loss = self.validation_loss()
        if not math.isfinite(loss):
            raise Diverged("Training diverged: the validation loss is not finite. Lower the learning rate.")
        if loss < self.validation_losses.min():
            for best, weight in zip(self.best, self.weights, strict=True):
                best.copy_(weight.detach())
        self.validation_losses[lap] = loss
        self.training_losses[lap] = float(self.loss_sum) / self.lap_steps / self.settings.members
        self.loss_sum.zero_()
        return loss
