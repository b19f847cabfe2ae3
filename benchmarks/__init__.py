"""Every operation timed beside its baseline, in one run: `python -m benchmarks`."""
