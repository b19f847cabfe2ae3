#!/bin/bash
# sbatch slurm/postgres.sh [--work W]
# Starts the work folder's database ahead of a launch, which otherwise submits it. It ends with that campaign.
#SBATCH --job-name=galpipe-postgres
#SBATCH --output=galpipe-postgres-%j.out
#SBATCH --open-mode=append
#SBATCH --dependency=singleton
#SBATCH --requeue
#SBATCH --signal=B:USR2@90
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=12:00:00
set -eu

script=$(squeue --noheader --jobs="${SLURM_JOB_ID:?submit this script with sbatch}" --format=%o)
PATH=$PATH:$SLURM_SUBMIT_DIR/.venv/bin:${script%%/slurm/postgres.sh*}/.venv/bin
hash galpipe || { echo "Activate galpipe's environment, and submit again." >&2; exit 1; }
exec galpipe database-job "$@"
