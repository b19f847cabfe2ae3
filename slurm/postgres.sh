#!/bin/bash
# sbatch slurm/postgres.sh [--work W]
# Starts the work folder's database ahead of a launch, which otherwise submits it. It ends with that campaign.
#SBATCH --job-name=galpipe-postgres
#SBATCH --output=galpipe-postgres-%j.out
#SBATCH --open-mode=append
#SBATCH --dependency=singleton
#SBATCH --requeue
# >>> `galpipe init` writes these lines from the site file.
#SBATCH --signal=B:USR2@90
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=720
script=$(squeue --noheader --jobs="${SLURM_JOB_ID:?submit this script with sbatch}" --format=%o)
PATH=$PATH:$SLURM_SUBMIT_DIR/.venv/bin:${script%%/slurm/postgres.sh*}/.venv/bin
hash galpipe || { echo "Activate galpipe's environment and run 'galpipe init'; then submit again." >&2; exit 1; }
# <<<

# The site file's setup lines, and then the server.
commands=$(galpipe job-commands database) || exit
eval "$commands"
