"""Galaxies a second in training, against the plain loop with the same layers, dropout, loss and batch."""

from dataclasses import replace

import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import baseline
from benchmarks.harness import Bench, timed
from benchmarks.training import TASK, galaxies
from galpipe.model.examples import Examples
from galpipe.nn.cuda import graphed
from galpipe.nn.device import choose_device, has_bfloat16
from galpipe.nn.recipe import DEFAULTS
from galpipe.nn.trainer import Trainer

DEPTH = 3


def rate(function, count: float, device: torch.device) -> float:
    """Of the quickest of three calls."""

    def finished() -> None:
        function()
        torch.ones(1, device=device).item()

    return count / min(timed(finished)[0] for _ in range(3))


def plain_rate(examples: Examples, width: int, steps: int, device: torch.device) -> float:
    x, y = (tensor[: steps * baseline.BATCH].cpu() for tensor in (examples.train.x, examples.train.y[:, 0]))
    model = baseline.network(x.shape[1], DEPTH, width).to(device)
    adam, loader = baseline.optimizer(model), DataLoader(TensorDataset(x, y), baseline.BATCH, shuffle=True)
    return rate(lambda: baseline.train_epoch(model, adam, loader, device.type), len(x), device)


def our_rate(examples: Examples, width: int, steps: int, bfloat16: bool) -> float:
    epochs = steps * baseline.BATCH * 8 / len(examples.train.x)
    trainer = Trainer(examples, replace(DEFAULTS["paper"], depth=DEPTH, width=width, epochs=epochs), "paper")
    trainer.bfloat16 = bfloat16
    step = graphed(trainer.step, trainer.state) if trainer.device.type == "cuda" else trainer.step

    def one_round() -> None:
        trainer.draw_batches(0)
        for _ in range(trainer.round_steps):
            step()

    return rate(one_round, trainer.round_steps * baseline.BATCH, trainer.device)


def product_rate(device: torch.device, bfloat16: bool) -> float:
    matrix = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16 if bfloat16 else torch.float32)
    return rate(lambda: [matrix @ matrix for _ in range(4)], 8 * 2048**3, device)


def compare(bench: Bench, device: torch.device, goals: dict[int, int], steps: int) -> None:
    data, _ = galaxies(bench.work("real"))
    examples = Examples.encode(replace(data, task=TASK.model_copy(update={"recipe": "paper"})), device)
    for width, goal in goals.items():
        plain = plain_rate(examples, width, steps, device)
        operations = 4 * examples.train.x.shape[1] * width + 6 * ((DEPTH - 1) * width**2 + 2 * width)
        for bfloat16 in {False, has_bfloat16(device)}:
            ours = our_rate(examples, width, steps, bfloat16)
            share = ours * operations / product_rate(device, bfloat16)
            bench.record(
                f"Galaxies a second at {DEPTH} x {width}, {device.type}, {'bfloat16' if bfloat16 else 'float32'}",
                f"{ours / plain:.1f}x ({ours:,.0f} against {plain:,.0f}); {share:.0%} of the matrix-product rate",
                f"at least {goal}x with bfloat16",
                ours / plain >= goal if bfloat16 else None,
            )


def measure(bench: Bench) -> None:
    choose_device()
    compare(bench, torch.device("cpu"), {128: 8, 750: 4}, steps=50)
