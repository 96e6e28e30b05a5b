#!/bin/bash
# A campaign on a Slurm cluster, one MPI rank for each task. If the job ends early, submit it again: it resumes.
#
#   sbatch --nodes=8 --ntasks-per-node=2 --cpus-per-task=32 --time=24:00:00 \
#       scripts/trials.sbatch bert runs/bert --preset reference-3072 --data /datasets/bert
#
# The arguments are the benchmark, the folder for its runs, and any options of run_and_time.
# MPI_PLUGIN is srun's --mpi: pmix for Open MPI, pmi2 for MPICH.
#SBATCH --job-name=trainmark
#SBATCH --exclusive
set -euo pipefail
benchmark=${1:?name a benchmark} out=${2:?name a folder for the runs}
shift 2

exec trainmark trials "$benchmark" --out "$out" -- \
    srun --mpi="${MPI_PLUGIN:-pmix}" --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    run_and_time "$benchmark" "$@"
