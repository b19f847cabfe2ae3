"""Other outlier scores beside the one in use, on TNG100-2, each cut at the same share of validation galaxies."""

from collections.abc import Callable

import torch
import zuko
from torch import Tensor

import galpipe
from benchmarks.calibration import TASK, flag_figures
from benchmarks.development import tng100_2
from benchmarks.harness import Bench, timed
from benchmarks.training import INPUTS, columns, galaxies
from galpipe.model.outliers import FLAGGED

FLOW_STEPS = 2000


def fit_flow(x: Tensor) -> Callable[[Tensor], Tensor]:
    """A masked autoregressive flow. A little noise gives the flags for zeros a width."""
    torch.manual_seed(0)
    flow = zuko.flows.MAF(x.shape[1], transforms=3, hidden_features=(96, 96))
    adam = torch.optim.Adam(flow.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 8e-3, total_steps=FLOW_STEPS)
    for _ in range(FLOW_STEPS):
        batch = x[torch.randint(len(x), (1024,))]
        adam.zero_grad()
        flow().log_prob(batch + 0.05 * torch.randn_like(batch)).mean().neg().backward()
        adam.step()
        schedule.step()
    return lambda x: -flow().log_prob(x).detach()


def measure(bench: Bench) -> None:
    work = bench.work("real")
    model, (data, _) = galpipe.train(work, **TASK), galaxies(work)
    rows = model.predict(tng100_2(bench.data), same_code=True).dropna(subset="Omega_m_mean")
    train, valid, other = (
        model.inference.own.encoding(columns(frame, INPUTS)) for frame in (data.train, data.valid, rows)
    )
    seconds, flow = timed(lambda: fit_flow(train))
    bench.record("Fitting the flow", f"{seconds:.0f} s")

    x, count = torch.cat([valid, other]), len(valid)
    density, disagreement, leverage = torch.cat(model.inference.own.network.map(model.inference.outliers.signs, x)).T
    flow_surprise = flow(x)
    flow_surprise = (1 + flow_surprise - flow_surprise.min()).log()

    def blend(*signs: Tensor) -> Tensor:
        return sum(sign / sign[:count].std() for sign in signs)

    for name, score in {
        "one Gaussian": x.square().sum(1),
        "flow": flow_surprise,
        "Gaussian mixture": density,
        "disagreement": disagreement,
        "leverage": leverage,
        "flow and leverage": blend(flow_surprise, leverage),
        "mixture, disagreement and leverage": blend(density, disagreement, leverage),
        "mixture and leverage (in use)": blend(density, leverage),
    }.items():
        flagged = score[count:] > score[:count].quantile(1 - FLAGGED)
        figures = flag_figures(rows.assign(outlier_score=score[count:].numpy(), outlier=flagged.numpy()))
        bench.record(f"Outlier score: {name}", ", ".join(f"{what} {value:.3f}" for what, value in figures.items()))
