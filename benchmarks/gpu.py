"""The CUDA path: `make benchmark TOPICS=gpu`, on a machine with a GPU."""

from benchmarks import throughput
from benchmarks.harness import Bench
from benchmarks.search import TRIALS, search
from galpipe.nn.device import choose_device


def measure(bench: Bench) -> None:
    if choose_device().type != "cuda":
        raise SystemExit("This benchmark needs a GPU and a CUDA build of torch.")
    throughput.measure(bench)
    bench.check(f"Minutes for a study of {TRIALS} trials", search(bench, "--workers", 1)[1].seconds / 60, high=3)
