"""Run the benchmarks, and print a Markdown table."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

TOPICS = ("ingest", "commands", "throughput", "training", "ranking", "search", "predict", "scaling", "database")
TOPICS += ("calibration", "robustness", "surveys", "posteriors", "growth", "report")
ON_REQUEST = ("gpu", "outliers", "development")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", default=TOPICS, help=f"of {', '.join(TOPICS + ON_REQUEST)}")
parser.add_argument("--data", type=Path, default=os.environ.get("GALPIPE_TEST_DATA"), help="the real galaxies")
parser.add_argument("--scratch", type=Path, default=Path("work/benchmarks"), help="needs 10 GB")
arguments = parser.parse_args()
if unknown := set(arguments.topics) - {*TOPICS, *ON_REQUEST}:
    parser.error(f"unknown topics {sorted(unknown)}; see --help")
if arguments.data is None:
    parser.error("name the folder of real galaxies with --data or GALPIPE_TEST_DATA")

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
arguments.scratch.mkdir(parents=True, exist_ok=True)
bench = Bench(arguments.data.resolve(), arguments.scratch.resolve())
print("| Operation | Measured | Target | |\n| --- | --- | --- | --- |", flush=True)
for topic in arguments.topics:
    with redirect_stdout(sys.stderr):  # so that galpipe's own messages stay out of the table
        import_module(f"benchmarks.{topic}").measure(bench)
