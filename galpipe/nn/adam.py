"""Fused AdamW with its state in plain sight, for CUDA graphs and checkpoints."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    """Calls the kernel behind `torch.optim.AdamW(fused=True)`, whose wrapper takes over a second to import."""

    def __init__(self, weights: Sequence[Tensor], betas: tuple[float, float], weight_decay: float) -> None:
        self.weights, self.betas, self.weight_decay = [weight.detach() for weight in weights], betas, weight_decay
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.count = self.weights[0].new_zeros(())
        self.state = [*self.means, *self.squares, self.count]

    def step(self, gradients: Sequence[Tensor], rate: Tensor) -> None:
        self.count += 1
        torch._fused_adamw_(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            [self.count] * len(self.weights),
            lr=rate,
            beta1=self.betas[0],
            beta2=self.betas[1],
            weight_decay=self.weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
