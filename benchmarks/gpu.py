"""The CUDA path: `make benchmark TOPICS=gpu`, on a machine with a GPU."""

from benchmarks.harness import Bench
from benchmarks.search import TRIALS, search
from benchmarks.throughput import compare
from benchmarks.training import galaxies
from galpipe.model.examples import Examples
from galpipe.nn.cuda import graphed
from galpipe.nn.device import choose_device
from galpipe.nn.recipe import DEFAULTS
from galpipe.nn.trainer import Trainer


def measure(bench: Bench) -> None:
    if (device := choose_device()).type != "cuda":
        raise SystemExit("This benchmark needs a GPU and a CUDA build of torch.")
    trainer = Trainer(Examples.encode(galaxies(bench.work("real"))[0], device), DEFAULTS["fast"], "fast")
    trainer.draw_batches(0)
    agrees = graphed(trainer.step, trainer.state) != trainer.step
    bench.record("Graph replay agrees with eager steps", agrees, "True", agrees)
    compare(bench, device, {128: 20, 750: 20}, steps=400)
    bench.check(f"Minutes for a study of {TRIALS} trials", search(bench, "--workers", 1)[1].seconds / 60, high=5)
