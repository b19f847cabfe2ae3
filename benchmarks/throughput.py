"""Galaxies a second in training, against the plain loop with the same layers, dropout, loss and batch.

It needs only torch and safetensors, and no data: `python -m benchmarks.throughput` runs on a bare GPU node.
"""

import time
from collections.abc import Callable, Iterator

import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import baseline
from galpipe.nn.cuda import graphed
from galpipe.nn.device import choose_device, has_bfloat16
from galpipe.nn.examples import Examples, Galaxies
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import PAPER
from galpipe.nn.trainer import MIN_LAPS, Trainer

GALAXIES, FEATURES, DEPTH = 500_000, 15, 3
GOALS = {"cpu": {128: 8, 750: 4}, "cuda": {128: 20, 750: 20}}
STEPS = {"cpu": 50, "cuda": 400}


def random_examples(device: torch.device) -> Examples:
    """A step's time does not depend on the values."""
    x, rows = torch.randn(GALAXIES, FEATURES, device=device), torch.arange(GALAXIES, device=device)
    galaxies = Galaxies(x, x[:, :1].sigmoid(), torch.ones_like(x[:, 0]), 0 * rows, rows // 600, rows // 600)
    return Examples(galaxies, galaxies[:1000], Prior(torch.zeros(1), torch.ones(1)))


def rate(function: Callable[[], object], count: float, device: torch.device) -> float:
    """Of the quickest of three calls."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        function()
        torch.ones(1, device=device).item()
        seconds.append(time.perf_counter() - start)
    return count / min(seconds)


def plain_rate(examples: Examples, width: int, device: torch.device) -> float:
    rows = STEPS[device.type] * baseline.BATCH
    x, y = examples.train.x[:rows].cpu(), examples.train.y[:rows, 0].cpu()
    model = baseline.network(FEATURES, DEPTH, width).to(device)
    adam, loader = baseline.optimizer(model), DataLoader(TensorDataset(x, y), baseline.BATCH, shuffle=True)
    return rate(lambda: baseline.train_epoch(model, adam, loader, device.type), len(x), device)


def our_rate(examples: Examples, width: int, bfloat16: bool) -> tuple[float, bool]:
    """And whether the step replays as a CUDA graph."""
    device = examples.train.x.device
    epochs = STEPS[device.type] * baseline.BATCH * MIN_LAPS / GALAXIES
    trainer = Trainer(examples, PAPER.settings({"depth": DEPTH, "width": width, "epochs": epochs}), PAPER)
    trainer.bfloat16 = bfloat16
    step = graphed(trainer.step, trainer.state) if device.type == "cuda" else trainer.step

    def one_lap() -> None:
        trainer.draw_batches(0)
        for _ in range(trainer.lap_steps):
            step()

    return rate(one_lap, trainer.lap_steps * baseline.BATCH, device), step != trainer.step


def product_rate(device: torch.device, bfloat16: bool) -> float:
    matrix = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16 if bfloat16 else torch.float32)
    return rate(lambda: [matrix @ matrix for _ in range(4)], 8 * 2048**3, device)


def compare(device: torch.device) -> Iterator[tuple[str, str, str, bool | None]]:
    examples = random_examples(device)
    for width, goal in GOALS[device.type].items():
        plain = plain_rate(examples, width, device)
        operations = 4 * FEATURES * width + 6 * ((DEPTH - 1) * width**2 + 2 * width)
        for bfloat16 in {False, has_bfloat16(device)}:
            ours, replayed = our_rate(examples, width, bfloat16)
            share = ours * operations / product_rate(device, bfloat16)
            how = f"{device.type}, {'bfloat16' if bfloat16 else 'float32'}{', as a graph' if replayed else ''}"
            yield (
                f"Galaxies a second at {DEPTH} x {width}, {how}",
                f"{ours / plain:.1f}x ({ours:,.0f} against {plain:,.0f}); {share:.0%} of the matrix-product rate",
                f"at least {goal}x with bfloat16",
                ours / plain >= goal if bfloat16 else None,
            )


def measure(bench) -> None:
    for row in compare(choose_device()):
        bench.record(*row)


if __name__ == "__main__":
    for name, found, goal, _ in compare(choose_device()):
        print(f"{name}: {found} ({goal})")
