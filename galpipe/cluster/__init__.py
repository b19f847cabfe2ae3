"""The campaign as a graph of jobs, on Slurm or on this machine."""
