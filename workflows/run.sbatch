#!/bin/bash
# The client and the scheduler as a small job of their own, which submits the worker jobs:
#   sbatch workflows/run.sbatch cluster_configs/slurm.yaml DATA -o OUT -k 2:20
# Submit it from a shell in which `bigclust` is on the PATH. If it is requeued or submitted
# again, the run goes on from its checkpoints.
#SBATCH --job-name=bigclust-run
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:TERM@60
#SBATCH --output=bigclust-%j.log

exec bigclust run --cluster "$@"
