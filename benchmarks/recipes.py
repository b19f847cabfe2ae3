"""Ideas for the fast recipe, judged on the validation simulations and on TNG100-2, and never on the test ones."""

from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor

from benchmarks.calibration import other_code
from benchmarks.harness import Bench
from benchmarks.training import INPUTS, galaxies
from galpipe.analysis.metrics import scores
from galpipe.model.examples import Examples, columns
from galpipe.nn.device import choose_device
from galpipe.nn.recipe import DEFAULTS
from galpipe.nn.trainer import Trainer

SEEDS = 3


def periodic(x: Tensor) -> Tensor:
    """A numeric embedding: each input beside its sines and cosines."""
    return torch.cat([x, x.sin(), x.cos(), (2 * x).sin(), (2 * x).cos()], dim=1)


class Averaged(Trainer):
    """Ends on a moving average over about the last tenth of the steps."""

    def run(self) -> float:
        self.average = [weight.detach().clone() for weight in self.weights]
        loss = super().run()
        for weight, average in zip(self.weights, self.average, strict=True):
            weight.detach().copy_(average)
        return loss

    def step(self) -> None:
        super().step()
        for weight, average in zip(self.weights, self.average, strict=True):
            average.lerp_(weight.detach(), 10 / len(self.rates))


class WithMuon(Trainer):
    """Muon on the hidden layers' matrices, at twice Adam's rate."""

    def run(self) -> float:
        self.hidden = {index: self.weights[index].detach()[0] for index in range(1, self.settings.depth)}
        self.muon = torch.optim.Muon(self.hidden.values(), weight_decay=self.settings.weight_decay)
        return super().run()

    def gradients(self) -> list[Tensor]:
        gradients = list(super().gradients())
        for index, matrix in self.hidden.items():
            matrix.grad, gradients[index] = gradients[index][0], torch.zeros_like(gradients[index])
        self.muon.param_groups[0]["lr"] = 2 * float(self.rates[self.steps_taken])
        self.muon.step()
        return gradients


def measure(bench: Bench) -> None:
    data, _ = galaxies(bench.work("real"))
    examples, settings = Examples.encode(data, choose_device()), replace(DEFAULTS["fast"], members=1)
    for name, (kind, embed) in {
        "the fast recipe": (Trainer, torch.clone),
        "with periodic embeddings": (Trainer, periodic),
        "with weight averaging": (Averaged, torch.clone),
        "with Muon": (WithMuon, torch.clone),
    }.items():
        train, valid = (replace(side, x=embed(side.x)) for side in (examples.train, examples.valid))
        rows = []
        for seed in range(SEEDS):
            trainer = kind(replace(examples, train=train, valid=valid), settings, "fast", seed)
            trainer.run()
            for label, frame in {"validation": data.valid, "TNG100-2": other_code(bench)}.items():
                x = embed(examples.encoding(columns(frame, INPUTS)))
                mean, std = examples.prior.restore(*trainer.network.cpu().predict(x))
                rows.append({"on": label} | scores(frame["Omega_m"], mean[:, 0].numpy(), std[:, 0].numpy()))
        means = pd.DataFrame(rows).groupby("on", sort=False).mean().itertuples()
        found = "; ".join(f"{row.Index} RMSE {row.rmse:.4f}, chi2 {row.chi2:.2f}" for row in means)
        bench.record(f"One member, mean of {SEEDS} seeds: {name}", found)
