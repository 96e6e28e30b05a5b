"""Starts runs under real MPI. TRAINMARK_LAUNCHERS has the mpirun of Open MPI and of MPICH."""

import os
import subprocess

import numpy as np
import pytest
from own_logs import logged, settings
from safetensors.numpy import load_file

OPEN_MPI, MPICH = os.environ["TRAINMARK_LAUNCHERS"].split(os.pathsep)
PROGRAM = os.path.abspath(os.environ["TRAINMARK"])
os.environ |= {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


def command(launcher, *of_each_rank):
    ranks = [word for words in of_each_rank for word in (":", "-n", "1", PROGRAM, "run", *words)]
    return [launcher, *ranks[1:]]


def launch(launcher, *of_each_rank):
    return subprocess.run(
        command(launcher, *of_each_rank), capture_output=True, text=True, timeout=240, check=False
    )


# Two or three updates and an evaluation. No batch or evaluation set divides among both 2 and 3 ranks,
# U-Net's leaves a rank idle, and BERT's micro-batches are of one, since each is clipped by itself.
NO_DROPOUT = {f"{part}_dropout": 0 for part in ("encoder", "prediction", "joint")}
# Ranks split the tables of more than 8,192 rows, and copy the others.
MIXED_TABLE_ROWS = [9001, 5000, 5000, 8193, 8192, 5000, 10000, 5000, 5000, 9000]
SHORT_RUNS = {
    "bert": settings(batch_size=7, micro_batch_size=1, warmup_steps=0, training_steps=2),
    "dlrm": [
        *settings(
            batch_size=101,
            warmup_steps=0,
            learning_rate=0.5,
            eval_every_epochs=0.001,
            eval_batch_size=16367,
            table_rows=MIXED_TABLE_ROWS,
        ),
        "--max-steps=3",
    ],
    "llama31_8b": settings(
        batch_size=7, micro_batch_size=2, warmup_steps=0, training_steps=3, eval_samples=23
    ),
    "rnnt": settings(
        batch_size=7,
        micro_batch_size=7,
        time_masks=10,
        frequency_masks=1,
        warmup_epochs=0,
        ema_factor=0,
        epochs=1,
        max_train_seconds=0.385,
        eval_batch_size=10,
        **NO_DROPOUT,
    ),
    "unet3d": settings(warmup_epochs=0, max_samples=4),
}


# Fewer columns than three ranks. So narrow a model scores all samples nearly alike, and the order
# of a sum then decides some of the pairs that its AUC counts.
TWO_COLUMNS = {"embedding_width": 2, "quality_tolerance": 1e-5}


def assert_same_update(benchmark, *others, quality_tolerance=1e-6, **changed):
    """Sets each of the others, a number of ranks and options, beside one process on the CPU.

    Returns the last of their runs.
    """
    options = [benchmark, "--seed=1", "--threads=1", *SHORT_RUNS[benchmark], *settings(**changed)]
    without_limit = [option for option in options if not option.startswith("--max-steps")]
    launch(OPEN_MPI, [*without_limit, "--max-steps=0", "--save=start"])
    log = launch(OPEN_MPI, [*options, "--save=alone"]).stdout
    start, alone = load_file("start"), load_file("alone")
    for index, (ranks, more) in enumerate(others):
        done = launch(OPEN_MPI, *[[*options, *more, f"--save={index}"]] * ranks)
        for key, tolerance in [
            ("train_loss", 1e-5),
            ("eval_accuracy", 1e-4 if benchmark == "unet3d" else quality_tolerance),
        ]:
            expected = logged(log, key)
            assert expected and logged(done.stdout, key) == pytest.approx(
                expected, rel=tolerance
            ), done.stderr
        for name, values in load_file(str(index)).items():
            error, change = (np.linalg.norm(alone[name] - other) for other in (values, start[name]))
            # A key's bias has no true gradient, so LAMB scales up its rounding errors.
            assert error <= 2e-3 * change or name.endswith("key.bias"), name
    return done
