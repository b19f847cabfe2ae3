"""The cores that this process may use."""

import os


def cores() -> int:
    """The fewest that the CPU affinity, Slurm's allocation and OMP_NUM_THREADS allow."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"))
    return max(1, min([usable, *(int(limit) for limit in limits if limit.isdigit())]))
