#!/bin/bash
# sbatch slurm/ingest.sh [the arguments of galpipe ingest]
# A launch waits for jobs of this name. Options before the script's name override these: sbatch -p cpu -N 4 ...
#SBATCH --job-name=galpipe-ingest
#SBATCH --output=galpipe-ingest-%j.out
# >>> `galpipe init` writes these lines from the site file.
#SBATCH --nodes=1-2
#SBATCH --ntasks-per-node=4
#SBATCH --mem-per-cpu=1G
#SBATCH --time=120
# The active environment, or else the .venv beside slurm/. ($0 is only Slurm's copy of this script.)
script=$(squeue --noheader --jobs="${SLURM_JOB_ID:?submit this script with sbatch}" --format=%o)
PATH=$PATH:$SLURM_SUBMIT_DIR/.venv/bin:${script%%/slurm/ingest.sh*}/.venv/bin
hash galpipe || { echo "Activate galpipe's environment and run 'galpipe init'; then submit again." >&2; exit 1; }
# <<<

# The site file's setup lines, and then the ranks.
commands=$(galpipe job-commands ingest) || exit
eval "$commands"
