#!/bin/bash
# A campaign on a Slurm cluster, one MPI rank for each task. If the job ends early, submit it again: it resumes.
#
#   sbatch --nodes=2 scripts/trials.sbatch dlrm runs/dlrm
#   sbatch --nodes=8 --ntasks-per-node=8 --gpus-per-node=8 --time=24:00:00 \
#       scripts/trials.sbatch bert runs/bert --preset reference-3072 --data /datasets/bert \
#       --device cuda --precision bf16 --set micro_batch_size=48
#
# The arguments are the benchmark, the folder for its runs, and any options of run_and_time.
# MPI_PLUGIN is srun's --mpi: pmix for Open MPI, pmi2 for MPICH.
# SILENCE_LIMIT, if it is set, ends a run that has logged nothing for so many seconds.
#SBATCH --job-name=trainmark
#SBATCH --exclusive
#SBATCH --mem=0
set -euo pipefail
benchmark=${1:?name a benchmark}
out=${2:?name a folder for the runs}
shift 2

# srun does not inherit --cpus-per-task. Without it, the ranks of a node share all of its cores.
exec trainmark trials "$benchmark" --out "$out" ${SILENCE_LIMIT:+"--silence-limit=$SILENCE_LIMIT"} -- \
    srun --mpi="${MPI_PLUGIN:-pmix}" --kill-on-bad-exit=1 \
    ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
    run_and_time "$benchmark" "$@"
