"""One trainer for both recipes. A step touches only tensors that are already on the device."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from galpipe.dataset.task import Recipe
from galpipe.errors import GalpipeError
from galpipe.files import atomic
from galpipe.model.examples import Examples, withheld
from galpipe.nn.adam import Adam
from galpipe.nn.cuda import graphed
from galpipe.nn.device import has_bfloat16
from galpipe.nn.losses import LOSSES
from galpipe.nn.network import Network
from galpipe.nn.recipe import Settings

MIN_ROUNDS = 8
MIN_EPOCH_STEPS = 200  # the fast recipe shrinks its batch to give a small sample this many
WARM_UP = 0.05
CHECKPOINT_SECONDS = 15.0
CHECKPOINT_FORMAT = 1
GOLDEN_RATIO = (5**0.5 - 1) / 2


class Diverged(GalpipeError):
    pass


class Trainer:
    """Trains in rounds, each followed by validation, and keeps the best round's weights."""

    def __init__(self, examples: Examples, settings: Settings, recipe: Recipe, seed: int = 0) -> None:
        self.train, self.valid, self.seed, self.loss = examples.train, examples.valid, seed, LOSSES[recipe]
        self.device, (size, inputs) = self.train.x.device, self.train.x.shape
        self.settings, self.bfloat16 = settings, has_bfloat16(self.device)
        batch = min(settings.batch, max(32, size // MIN_EPOCH_STEPS)) if recipe == "fast" else settings.batch
        self.rounds = max(MIN_ROUNDS, math.ceil(settings.epochs))
        self.round_steps = math.ceil(settings.epochs * size / batch / self.rounds)

        torch.manual_seed(seed)
        self.network = Network(inputs, self.train.y.shape[1], settings, recipe).to(self.device)
        self.weights = list(self.network.parameters())
        self.rates = (settings.learning_rate * _schedule(self.rounds * self.round_steps, recipe)).to(self.device)
        self.adam = Adam(self.weights, (0.9, 0.99) if recipe == "fast" else (0.5, 0.999), settings.weight_decay)

        shares = (self.train.weight * ~withheld(self.train.box, settings.members)).double().cumsum(1)
        self.cumulative = shares / shares[:, -1:]
        self.batches = self.train.box.new_zeros(self.round_steps, settings.members, batch)
        self.steps_taken = self.train.box.new_zeros(1)
        self.best = [weight.detach().clone() for weight in self.weights]
        self.losses = torch.full((self.rounds,), torch.inf)

    def gradients(self) -> Sequence[Tensor]:
        rows = self.batches.index_select(0, self.steps_taken % self.round_steps)[0]
        x, y = (torch.embedding(table, rows) for table in (self.train.x, self.train.y))
        mean, std = self.network(x, self.bfloat16)
        return torch.autograd.grad(self.loss(mean, std, y).sum(), self.weights)

    def step(self) -> None:
        self.adam.step(self.gradients(), self.rates.index_select(0, self.steps_taken)[0])
        self.steps_taken += 1

    def run(self, report: Callable[[int, float], None] | None = None, checkpoint: Path | None = None) -> float:
        """Train to the end, from `checkpoint` if it is there, and return the best validation loss."""
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        step, saved = self.step, time.monotonic()
        first = int(self.steps_taken) // self.round_steps
        for number in range(first, self.rounds):
            self.draw_batches(number)
            self.network.train()
            if number == first and self.device.type == "cuda":
                step = graphed(self.step, self.state)
            torch.manual_seed(hash((self.seed, number)))
            for _ in range(self.round_steps):
                step()
            loss = self._validate(number)
            if checkpoint and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = time.monotonic()
            if report:
                report(number, loss)
        for weight, best in zip(self.weights, self.best, strict=True):
            weight.detach().copy_(best)
        self.network.eval()
        return float(self.losses.min())

    @property
    def state(self) -> list[Tensor]:
        """All that a step changes."""
        return [*self.weights, *self.adam.state, self.steps_taken]

    def draw_batches(self, number: int) -> None:
        """Evenly spaced galaxies, shuffled: weights are met exactly, and each round falls between the last ones."""
        generator = torch.Generator(self.device).manual_seed(hash((number, self.seed)))
        count = self.batches[:, 0].numel()
        for member, cumulative in enumerate(self.cumulative):
            offset = GOLDEN_RATIO * (1 + number + member * self.rounds) % 1
            points = (torch.arange(count, dtype=torch.float64, device=self.device) + offset) / count
            order = torch.randperm(count, generator=generator, device=self.device)
            self.batches[:, member] = torch.searchsorted(cumulative, points)[order].view(self.round_steps, -1)

    def _validate(self, number: int) -> float:
        mean, std = self.network.eval().predict(self.valid.x)
        loss = float(self.loss(mean, std, self.valid.y, self.valid.weight[:, None]))
        if not math.isfinite(loss):
            raise Diverged("Training diverged: the validation loss is not finite. Lower the learning rate.")
        if loss < self.losses.min():
            for best, weight in zip(self.best, self.weights, strict=True):
                best.copy_(weight.detach())
        self.losses[number] = loss
        return loss

    def _checkpointed(self) -> dict[str, Tensor]:
        tensors = [*self.state, *self.best, self.losses]
        return {f"format{CHECKPOINT_FORMAT}.{index}": tensor.detach() for index, tensor in enumerate(tensors)}

    def _save(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(save(self._checkpointed()))

    def _restore(self, path: Path) -> None:
        try:
            stored = load(path.read_bytes())
        except SafetensorError:
            return  # a checkpoint only saves time: without a sound one, start again
        tensors = self._checkpointed()
        if {name: tensor.shape for name, tensor in stored.items()} == {name: t.shape for name, t in tensors.items()}:
            for name, tensor in tensors.items():
                tensor.copy_(stored[name])
            logging.getLogger(__name__).info("Resuming from the checkpoint at step %d", int(self.steps_taken))


def _schedule(steps: int, recipe: Recipe) -> Tensor:
    """The paper's rate is constant. The fast one rises briefly, then falls in a line to zero."""
    done = (torch.arange(steps) + 0.5) / steps
    return torch.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP)) if recipe == "fast" else torch.ones(steps)
