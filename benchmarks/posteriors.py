"""Coverage of the joint posterior, and its density and its draws beside those of sbi's NPE."""

import copy
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import galpipe
from benchmarks.harness import SPLIT, Bench, timed
from benchmarks.training import Silent, columns
from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.splits import SPLITS

SEVEN = ["Omega_m", "sigma_8", "A_SN1", "A_AGN1", "A_SN2", "A_AGN2", "Omega_b"]
PATIENCE = 5  # epochs without a better validation loss, after which sbi is stopped
GALAXIES, DRAWS = 10_000, 1000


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


def sbi_run(
    kind: str, splits: list[tuple[torch.Tensor, torch.Tensor]], bounds: torch.Tensor
) -> tuple[float, float, object]:
    """The seconds until it stops; and its test log-probability and network, when best on validation simulations."""
    from sbi.inference import NPE
    from sbi.neural_nets import posterior_nn
    from sbi.utils import BoxUniform

    train, valid, test = splits
    history = []

    def log_prob(network: torch.nn.Module, theta: torch.Tensor, x: torch.Tensor) -> float:
        with torch.no_grad():
            return float(network.eval().log_prob(theta[None], x).mean())

    class Stopped(NPE):
        def _converged(self, *arguments: int) -> bool:
            history.append((log_prob(self._neural_net, *valid), copy.deepcopy(self._neural_net)))
            return len(history) - 1 - int(np.argmax([value for value, _ in history])) >= PATIENCE

    torch.manual_seed(0)
    start, prior = time.perf_counter(), BoxUniform(*bounds)
    # The flow works on the logits of the parameters, so that it too stays inside the prior.
    bounded = {"z_score_theta": "transform_to_unconstrained", "x_dist": prior} if kind.startswith("zuko") else {}
    inference = Stopped(
        prior, posterior_nn(kind, hidden_features=128, **bounded), show_progress_bars=False, tracker=Silent()
    )
    inference.append_simulations(*train).train(training_batch_size=1024, learning_rate=2e-3, validation_fraction=0.002)
    best = max(history, key=lambda epoch: epoch[0])[1]
    return time.perf_counter() - start, log_prob(best, *test), best


def measure_against_sbi(bench: Bench, work: Path, test: pd.DataFrame) -> None:
    seconds, model = timed(lambda: galpipe.train(work, parameters=SEVEN, split=SPLIT))
    ours, (drawing, _) = model.log_prob(test).mean(), timed(lambda: model.sample(test[:GALAXIES], DRAWS))
    bench.record("galpipe, seven parameters", f"log-probability {ours:.3f}; {seconds:.0f} s; drawing {drawing:.1f} s")

    # Logarithms suit sbi's Gaussians too. Its densities are then brought back to the parameters themselves.
    encoding, frames = model.inference.own.encoding, [galpipe.load(work, split=name, splits=SPLIT) for name in SPLITS]
    splits = [(columns(frame, SEVEN).log(), encoding(columns(frame, list(PROPERTIES)))) for frame in frames]
    bounds = torch.tensor([model.card.prior[name] for name in SEVEN]).T.log() + torch.tensor([[-1e-3], [1e-3]])
    runs = {kind: sbi_run(kind, splits, bounds) for kind in ("mdn", "zuko_nsf")}
    jacobian = float(splits[2][0].sum(1).mean())
    for kind, (their_seconds, theirs, network) in runs.items():
        with torch.no_grad():  # a twentieth of the galaxies, 50 at a time, and with no rejection at the prior's ends
            part, _ = timed(lambda: [network.sample((DRAWS,), x) for x in splits[2][1][: GALAXIES // 20].split(50)])  # noqa: B023
        bench.record(
            f"sbi's {kind}",
            f"log-probability {theirs - jacobian:.3f}; {their_seconds:.0f} s; drawing {20 * part:.0f} s",
        )
        bench.check(f"Drawing, times faster than {kind}", 20 * part / drawing, low=10)
    their_seconds, theirs, _ = max(runs.values(), key=lambda run: run[1])
    bench.check("Log-probability above sbi's best", ours - theirs + jacobian, low=0)
    bench.check("Time over that of sbi's best", seconds / their_seconds, high=0.1)


def measure(bench: Bench) -> None:
    work = bench.work("real")
    test = galpipe.load(work, split="test", splits=SPLIT)
    measure_coverage(bench, work, test)
    measure_against_sbi(bench, work, test)
