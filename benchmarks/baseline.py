"""The plain baseline: the method's public recipe, written plainly, and sharing no code with galpipe's trainer."""

import copy
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

LOW, HIGH = 0.1, 0.5
BATCH = 1024


@dataclass
class Epoch:
    seconds: float  # of training and validation so far
    valid_loss: float
    mean: np.ndarray  # on the test galaxies
    std: np.ndarray


def network(inputs: int, layers: int = 2, width: int = 256) -> nn.Sequential:
    modules: list[nn.Module] = []
    for size in [inputs] + [width] * (layers - 1):
        modules += [nn.Linear(size, width), nn.LeakyReLU(0.2), nn.Dropout(0.2)]
    return nn.Sequential(*modules, nn.Linear(width, 2))


def loss(output: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    squared = (output[:, 0] - truth) ** 2
    return squared.mean().log() + ((squared - output[:, 1] ** 2) ** 2).mean().log()


def optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.5, 0.999), weight_decay=1e-4)


def train_epoch(model: nn.Module, adam: torch.optim.Optimizer, loader: DataLoader, device: str = "cpu") -> None:
    model.train()
    for inputs, truth in loader:
        value = loss(model(inputs.to(device)), truth.to(device))
        adam.zero_grad()
        value.backward()
        adam.step()


def train(inputs: list[np.ndarray], omega_m: list[np.ndarray], epochs: int = 40) -> list[Epoch]:
    """Train on the first of three sets and validate on the second. Predicting the third is not timed."""
    torch.manual_seed(0)
    start = time.perf_counter()
    logs = [np.log10(np.where(values == 0, 1e-30, values).astype("f8")) for values in inputs]
    centre, scale = np.concatenate(logs).mean(0), np.concatenate(logs).std(0)
    x = [torch.tensor((values - centre) / scale, dtype=torch.float32) for values in logs]
    y = [torch.tensor((values - LOW) / (HIGH - LOW), dtype=torch.float32) for values in omega_m]
    loader = DataLoader(TensorDataset(x[0], y[0]), BATCH, shuffle=True)
    model = network(x[0].shape[1])
    adam, history = optimizer(model), []
    for _ in range(epochs):
        train_epoch(model, adam, loader)
        model.eval()
        with torch.no_grad():
            valid_loss = loss(model(x[1]), y[1]).item()
        history.append((time.perf_counter() - start, valid_loss, copy.deepcopy(model)))
    with torch.no_grad():
        outputs = [(HIGH - LOW) * model(x[2]).numpy() for *_, model in history]
    return [
        Epoch(seconds, valid_loss, LOW + output[:, 0], abs(output[:, 1]))
        for (seconds, valid_loss, _), output in zip(history, outputs, strict=True)
    ]
