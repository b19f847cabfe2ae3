"""Coverage of the joint posterior, and its density and its draws beside those of sbi's NPE."""

import copy
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader

import galpipe
from benchmarks.harness import SPLIT, Bench, timed
from benchmarks.training import Silent, columns
from galpipe.catalog.properties import PROPERTIES

SEVEN = ["Omega_m", "sigma_8", "A_SN1", "A_AGN1", "A_SN2", "A_AGN2", "Omega_b"]
BATCH = 1024
STEPS = 50  # between sbi's validations: it learns the simulations by heart within its first epoch
PATIENCE = 5  # epochs without a better validation loss, after which it is stopped. Its own default is 20
GALAXIES, DRAWS = 10_000, 1000
SBI_THINNING = 100  # sbi draws for one galaxy in this many, and its time is scaled up


def check_coverage(bench: Bench, name: str, ranks: np.ndarray, points: tuple[float, float]) -> None:
    for level, slack in zip((68, 95), points, strict=True):
        bench.check(
            f"Per cent within the {level}% interval: {name}",
            100 * np.mean(abs(ranks - 0.5) < level / 200),
            level - slack,
            level + slack,
        )


def measure_coverage(bench: Bench, work: Path, test: pd.DataFrame) -> None:
    draws = galpipe.train(work, given="Omega_b", split=SPLIT).sample(test, 400)
    check_coverage(bench, "Omega_m, given Omega_b", (draws[..., 0] < test[["Omega_m"]].to_numpy()).mean(1), (3, 1.5))
    draws = galpipe.train(work, parameters="Omega_m,Omega_b", split=SPLIT).sample(test, 400)
    fraction = test.eval("Omega_b / Omega_m").to_numpy()[:, None]
    check_coverage(bench, "Omega_b / Omega_m", (draws[..., 1] / draws[..., 0] < fraction).mean(1), (5, 2.5))


class Peer(NamedTuple):
    seconds: float  # until it is stopped, less the validations
    epochs: float
    best_epoch: float
    log_prob: float  # on the test galaxies, of the network that was best on the validation simulations
    drawing: float  # seconds, through `sample_batched`, which keeps the draws inside the prior
    drawing_anywhere: float  # straight from the network, with draws outside the prior left in


class FirstBatches:
    """A few batches of a shuffling loader, as if they were an epoch."""

    def __init__(self, loader: DataLoader) -> None:
        self.loader, self.batch_size = loader, loader.batch_size

    def __len__(self) -> int:
        return STEPS

    def __iter__(self) -> Iterator[object]:
        return islice(self.loader, STEPS)


def sbi_run(kind: str, splits: list[tuple[torch.Tensor, torch.Tensor]], bounds: torch.Tensor) -> Peer:
    """`splits` hold the parameters' logarithms, which suit sbi's Gaussians too, and the encoded galaxies."""
    from sbi.inference import NPE
    from sbi.neural_nets import posterior_nn
    from sbi.utils import BoxUniform

    train, valid, test = splits
    history, validating, epoch_share = [], [], STEPS * BATCH / len(train[0])

    def log_prob(network: torch.nn.Module, theta: torch.Tensor, x: torch.Tensor) -> float:
        """Of the parameters themselves."""
        with torch.no_grad():
            return float((network.eval().log_prob(theta[None], x)[0] - theta.sum(1)).mean())

    class Stopped(NPE):
        def _train_epoch(self, loader: DataLoader, *arguments: object) -> float:
            return super()._train_epoch(FirstBatches(loader), *arguments)

        def _converged(self, *arguments: int) -> bool:
            seconds, value = timed(lambda: log_prob(self._neural_net, *valid))
            validating.append(seconds)
            history.append((value, epoch_share * len(validating), copy.deepcopy(self._neural_net)))
            return history[-1][1] - max(history, key=itemgetter(0))[1] >= PATIENCE

    torch.manual_seed(0)
    start, prior = time.perf_counter(), BoxUniform(*bounds)
    # The flow works on the logits of the parameters, so that it too stays inside the prior.
    bounded = {"z_score_theta": "transform_to_unconstrained", "x_dist": prior} if kind.startswith("zuko") else {}
    inference = Stopped(
        prior, posterior_nn(kind, hidden_features=128, **bounded), show_progress_bars=False, tracker=Silent()
    )
    inference.append_simulations(*train).train(training_batch_size=BATCH, learning_rate=2e-3, validation_fraction=0.002)
    seconds, (_, best_epoch, best) = time.perf_counter() - start - sum(validating), max(history, key=itemgetter(0))

    posterior, some = inference.build_posterior(best), test[1][:GALAXIES:SBI_THINNING]

    def drawing(draw: Callable[[torch.Tensor], object]) -> float:
        """In whichever size of batch is quicker."""
        with torch.no_grad():
            return SBI_THINNING * min(timed(lambda n=n: list(map(draw, some.split(n))))[0] for n in (10, 100))

    inside = drawing(lambda x: posterior.sample_batched((DRAWS,), x, show_progress_bars=False))
    anywhere = drawing(partial(best.sample, (DRAWS,)))
    return Peer(seconds, history[-1][1], best_epoch, log_prob(best, *test), inside, anywhere)


def measure_against_sbi(bench: Bench, work: Path, test: pd.DataFrame) -> None:
    seconds, model = timed(lambda: galpipe.train(work, parameters=SEVEN, split=SPLIT))
    densities, (drawing, _) = model.log_prob(test), timed(lambda: model.sample(test[:GALAXIES], DRAWS))
    answered = ~np.isnan(densities)
    ours = densities[answered].mean()
    found = f"log-probability {ours:.3f}; {seconds:.0f} s; drawing {drawing:.1f} s"
    bench.record(f"galpipe, seven parameters (it answers all but {(~answered).sum()} galaxies)", found)

    frames = [*(galpipe.load(work, split=name, splits=SPLIT) for name in ("train", "valid")), test[answered]]
    encoding = model.inference.own.encoding
    splits = [(columns(frame, SEVEN).log(), encoding(columns(frame, list(PROPERTIES)))) for frame in frames]
    bounds = torch.tensor([model.card.prior[name] for name in SEVEN]).T.log() + torch.tensor([[-1e-3], [1e-3]])
    peers = {kind: sbi_run(kind, splits, bounds) for kind in ("mdn", "zuko_nsf")}
    for kind, peer in peers.items():
        found = f"log-probability {peer.log_prob:.3f} at epoch {peer.best_epoch:.1f} of {peer.epochs:.1f}"
        found += f"; {peer.seconds:.0f} s"
        bench.record(f"sbi's {kind}", f"{found}; drawing {peer.drawing:.0f} s, or {peer.drawing_anywhere:.1f} s uncut")
        bench.check(f"Drawing, times faster than {kind}", peer.drawing / drawing, low=10)
    best = max(peers.values(), key=lambda peer: peer.log_prob)
    bench.check("Log-probability above sbi's best", ours - best.log_prob, low=0)
    bench.check("Time over that of sbi's best", seconds / best.seconds, high=0.1)


def measure(bench: Bench) -> None:
    work = bench.work("real")
    test = galpipe.load(work, split="test", splits=SPLIT)
    measure_coverage(bench, work, test)
    measure_against_sbi(bench, work, test)
