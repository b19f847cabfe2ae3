"""`galpipe train` beside the plain baseline and sbi: accuracy, and the time to reach theirs."""

import copy
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import galpipe
from benchmarks import baseline
from benchmarks.harness import GALPIPE, SPLIT, Bench, command, timed
from benchmarks.scoring import describe, score
from galpipe.analysis.metrics import scores
from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.galaxies import TrainingData, matrix
from galpipe.dataset.sources import scope_of
from galpipe.model.training_set import TrainingSet
from galpipe.nn.device import choose_device
from galpipe.nn.recipe import FAST

TASK = {"given": "Omega_b", "split": SPLIT}
INPUTS = [*PROPERTIES, "Omega_b"]
TRAIN = ("train", "--suite", "Astrid", "--given", "Omega_b", "--split", SPLIT)
# Ever longer runs of one member: (width, epochs, batch, rate). Up to one epoch, there is no jitter and no skew.
LADDER = [(64, epochs, 256, 1.5e-2) for epochs in (0.03, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12)]
LADDER += [(64, epochs, 1024, 1.5e-2) for epochs in (0.25, 0.4, 0.6, 1.0, 1.5)]
LADDER += [(128, epochs, 1024, 5e-3) for epochs in (1, 2, 3)]


@cache
def galaxies(work: Path) -> tuple[TrainingData, pd.DataFrame]:
    return TrainingData.read(scope_of(work, TASK, "benchmark")), galpipe.load(work, split="test", splits=SPLIT)


@cache
def plain_run(work: Path) -> list[baseline.Epoch]:
    choose_device()
    data, test = galaxies(work)
    frames = data.train, data.valid, test
    return baseline.train([f[INPUTS].to_numpy() for f in frames], [f["Omega_m"].to_numpy() for f in frames])


def model_scores(path: Path, test: pd.DataFrame) -> dict[str, float]:
    return score(galpipe.Model.load(path).predict(test))


def columns(frame: pd.DataFrame, names: list[str]) -> torch.Tensor:
    return torch.from_numpy(matrix(frame, names))


def rmse(mean: np.ndarray, test: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((mean - test["Omega_m"].to_numpy()) ** 2)))


def sbi_run(data: TrainingData, test: pd.DataFrame) -> list[tuple[float, float]]:
    """Each epoch's test RMSE and the seconds until it, for NPE with a mixture density, fed galpipe's encoding."""
    from sbi.inference import NPE
    from sbi.neural_nets import posterior_nn

    snapshots = []

    class Watched(NPE):
        def _converged(self, *arguments: int) -> bool:
            snapshots.append((time.perf_counter() - start, copy.deepcopy(self._neural_net)))
            return super()._converged(*arguments)

    torch.manual_seed(0)
    training_set, start = TrainingSet.of(data, torch.device("cpu")), time.perf_counter()
    inference = Watched(
        density_estimator=posterior_nn("mdn", hidden_features=128), show_progress_bars=False, tracker=Silent()
    )
    inference.append_simulations(columns(data.train, ["Omega_m"]), training_set.train.x)
    inference.train(training_batch_size=1024, learning_rate=2e-3, validation_fraction=0.02)
    results = []
    with torch.no_grad():
        for seconds, estimator in snapshots:
            mixture = estimator.inverse_transform_mog(
                estimator.get_uncorrected_mog(training_set.encoding(columns(test, INPUTS)))
            )
            results.append((rmse((mixture.logits.softmax(-1) * mixture.means[..., 0]).sum(-1).numpy(), test), seconds))
    return results


class Silent:
    """Stands in for sbi's TensorBoard log."""

    def __getattr__(self, name: str) -> object:
        return lambda *arguments, **options: None


def ladder(data: TrainingData, test: pd.DataFrame) -> list[tuple[float, float]]:
    """Each run's test RMSE and seconds, encoding included."""
    results = []
    for width, epochs, batch, rate in LADDER:
        start = time.perf_counter()
        training_set = TrainingSet.of(data, torch.device("cpu"))
        settings = replace(FAST.defaults, members=1, width=width, epochs=epochs, batch=batch, learning_rate=rate)
        trainer = training_set.trainer(settings if epochs > 1 else replace(settings, jitter=0, flexibility=0), 0)
        trainer.run()
        seconds = time.perf_counter() - start
        mean = training_set.prior.restore(
            trainer.network.each(training_set.encoding(columns(test, INPUTS))).mixed().mean
        )
        results.append((rmse(mean[:, 0].numpy(), test), seconds))
    return results


def race(
    bench: Bench, peer: str, theirs: list[tuple[float, float]], ours: list[tuple[float, float]], goal: int
) -> None:
    best, their_seconds = min(theirs)
    seconds = min((seconds for error, seconds in ours if error <= best), default=np.inf)
    found = f"{their_seconds / seconds:.0f}x less ({seconds:.2f} s against {their_seconds:.0f} s, to {best:.4f})"
    bench.record(f"Time to the best test RMSE of {peer}", found, f"at least {goal}x", their_seconds / seconds >= goal)


def measure(bench: Bench) -> None:
    work, path = bench.work("real"), bench.scratch / "default.safetensors"
    data, test = galaxies(work)
    cost = command(*GALPIPE, *TRAIN, "--work", work, "--out", path)
    seconds, _ = timed(lambda: galpipe.train(work, "Astrid", given=["Omega_b"], split=SPLIT))
    ours, epochs = model_scores(path, test), plain_run(work)
    kept = min(epochs, key=lambda epoch: epoch.valid_loss)
    theirs = scores(test["Omega_m"], kept.mean, kept.std)
    bench.record("Plain baseline, 40 epochs, best on validation", f"{describe(theirs)}; {epochs[-1].seconds:.0f} s")
    bench.record("`galpipe train`, flag and combination included", f"{describe(ours)}; {cost} (API: {seconds:.1f} s)")
    bench.check("RMSE over the baseline's", ours["rmse"] / theirs["rmse"], high=0.86)
    bench.check("Mean sigma/mu over the baseline's", ours["epsilon"] / theirs["epsilon"], high=0.77)
    bench.check("Chi2", ours["chi2"], 0.9, 1.2)
    bench.check("Time over the baseline's", cost.seconds / epochs[-1].seconds, high=0.1)

    runs = ladder(data, test)
    race(bench, "the plain baseline", [(rmse(epoch.mean, test), epoch.seconds) for epoch in epochs], runs, 1000)
    race(bench, "sbi, run until it stops by itself", sbi_run(data, test), runs, 50)
