"""Replaying a training step as one CUDA graph, once it has matched the eager step."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

CHECKED_STEPS = 3
TOLERANCE = 0.05  # of how far the eager steps moved a tensor

Step = Callable[[], None]


def capture(step: Step) -> Step:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.stream(stream):  # which also puts the usual stream back if the capture fails
            step()  # libraries set themselves up on a first call, which capture forbids
            with torch.cuda.graph(graph, stream=stream):
                step()
    finally:
        torch.cuda.current_stream().wait_stream(stream)
    return graph.replay


def graphed(step: Step, state: Sequence[Tensor], capture: Callable[[Step], Step] = capture) -> Step:
    """A replay of `step` if it does to `state` what `step` does, or else `step`. Leaves `state` as it was."""
    initial = [tensor.detach().clone() for tensor in state]

    def rewind() -> None:
        for tensor, saved in zip(state, initial, strict=True):
            tensor.detach().copy_(saved)
        torch.manual_seed(0)  # the same dropout masks for both

    def changes(function: Step) -> list[Tensor]:
        rewind()
        for _ in range(CHECKED_STEPS):
            function()
        return [(tensor.detach() - saved).float() for tensor, saved in zip(state, initial, strict=True)]

    try:
        expected = changes(step)
        rewind()
        replay = capture(step)
        if not all((a - b).norm() <= TOLERANCE * a.norm() for a, b in zip(expected, changes(replay), strict=True)):
            raise RuntimeError("its replays differ from eager steps")
    except RuntimeError as error:
        logging.getLogger(__name__).warning("Training goes on eagerly, as the CUDA graph failed: %s", error)
        replay = step
    rewind()
    return replay
