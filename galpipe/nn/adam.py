"""Fused AdamW with its state in plain sight, for CUDA graphs and checkpoints."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Adam:
    """Calls the function behind `torch.optim.AdamW`, since that class takes over a second to import."""

    def __init__(self, weights: Sequence[Tensor], betas: tuple[float, float], weight_decay: float) -> None:
        self.weights, self.betas, self.weight_decay = [weight.detach() for weight in weights], betas, weight_decay
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [weight.new_zeros(()) for weight in self.weights]
        self.state = [*self.means, *self.squares, *self.counts]

    def step(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        adamw(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            lr=rate,
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
