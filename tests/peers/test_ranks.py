"""Several processes under real MPI. TRAINMARK_LAUNCHERS has the mpirun of Open MPI and of MPICH."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from official import judge
from own_logs import logged, settings
from safetensors.numpy import load_file

OPEN_MPI, MPICH = os.environ["TRAINMARK_LAUNCHERS"].split(os.pathsep)
PROGRAM = os.path.abspath(os.environ["TRAINMARK"])
ON_LOOPBACK = {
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


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ON_LOOPBACK.items():
        monkeypatch.setenv(name, value)


def command(launcher, *of_each_rank):
    ranks = [word for words in of_each_rank for word in (":", "-n", "1", PROGRAM, "run", *words)]
    return [launcher, *ranks[1:]]


def launch(launcher, *of_each_rank):
    return subprocess.run(
        command(launcher, *of_each_rank), capture_output=True, text=True, timeout=240, check=False
    )


@pytest.mark.parametrize(
    ("benchmark", "launcher"),
    [
        ("bert", MPICH),
        ("dlrm", OPEN_MPI),
        ("dlrm", MPICH),
        ("rnnt", OPEN_MPI),
        ("unet3d", OPEN_MPI),
    ],
)
def test_two_ranks_reach_the_target_with_one_log(benchmark, launcher):
    done = launch(launcher, *[[benchmark, "--seed=1", "--threads=1"]] * 2)
    assert done.returncode == 0 and done.stdout.count("RESULT") == 1, done.stderr
    Path("log.txt").write_text(done.stdout)
    assert judge(Path("log.txt"), "training", "1.0.0")[0]
    assert [build["ranks"] for build in logged(done.stdout, "trainmark_build")] == [2]


# Two or three updates and an evaluation. No batch or evaluation set divides among both 2 and 3 ranks,
# U-Net's leaves a rank idle, and micro-batches are of one where the specification works per device.
NO_DROPOUT = {f"{part}_dropout": 0 for part in ("encoder", "prediction", "joint")}
SHORT_RUNS = {
    "bert": settings(batch_size=7, micro_batch_size=1, warmup_steps=0, training_steps=2),
    "dlrm": [
        *settings(
            batch_size=101,
            warmup_steps=0,
            learning_rate=0.5,
            eval_every_epochs=0.001,
            eval_batch_size=16367,
        ),
        "--max-steps=3",
    ],
    "rnnt": settings(
        batch_size=7,
        micro_batch_size=1,
        warmup_epochs=0,
        ema_factor=0,
        epochs=1,
        max_train_seconds=0.385,
        eval_batch_size=10,
        **NO_DROPOUT,
    ),
    "unet3d": settings(warmup_epochs=0, max_samples=4),
}


@pytest.mark.parametrize("benchmark", SHORT_RUNS)
def test_any_number_of_ranks_makes_the_same_update(benchmark):
    options = [benchmark, "--seed=1", "--threads=1", *SHORT_RUNS[benchmark]]
    launch(OPEN_MPI, [*options[:3], "--max-steps=0", "--save=start"])
    runs = {
        ranks: launch(OPEN_MPI, *[[*options, f"--save={ranks}"]] * ranks) for ranks in (1, 2, 3)
    }
    start, alone = load_file("start"), load_file("1")
    for ranks in (2, 3):
        for key, tolerance in [
            ("train_loss", 1e-5),
            ("eval_accuracy", 1e-4 if benchmark == "unet3d" else 1e-6),
        ]:
            expected = logged(runs[1].stdout, key)
            assert expected and logged(runs[ranks].stdout, key) == pytest.approx(
                expected, rel=tolerance
            ), runs[ranks].stderr
        for name, values in load_file(str(ranks)).items():
            # A key's bias has no true gradient, so LAMB scales up its rounding errors.
            if not name.endswith("key.bias"):
                assert np.linalg.norm(values - alone[name]) <= 2e-3 * np.linalg.norm(
                    alone[name] - start[name]
                ), name


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
def test_ranks_that_differ_or_cannot_start_are_refused(launcher):
    for second, cause in [
        (
            ["--set=learning_rate=1"],
            "rank 0 has `learning_rate = 2.0`, and rank 1 has `learning_rate = 1.0`",
        ),
        (["--dry-run"], "rank 1 has `action = dry run`"),
        (["--bogus"], "rank 1: unexpected argument"),
        (["--data=absent"], "rank 1: cannot read absent"),
    ]:
        done = launch(launcher, ["dlrm"], ["dlrm", *second])
        assert (
            done.returncode != 0 and done.stderr.count(cause) == 1 and "MLLOG" not in done.stdout
        ), done.stderr


def test_a_fault_in_one_ranks_data_aborts_all():
    Path("data").mkdir()
    records = np.zeros((64, 40), "<i4")
    records[::2, 0], records[63, 0] = 1, 9
    for name in ("train", "test"):
        records.tofile(f"data/{name}_data.bin")
    done = launch(OPEN_MPI, *[["dlrm", "--data=data", *settings(table_rows=4, batch_size=8)]] * 2)
    stop = json.loads(next(line for line in done.stdout.splitlines() if "run_stop" in line)[9:])[
        "metadata"
    ]
    assert done.returncode != 0 and "RESULT" not in done.stdout and stop["status"] == "aborted"
    assert stop["reason"].startswith("rank 1: data/") and "record 64" in stop["reason"]


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
def test_the_death_of_a_rank_is_no_success(launcher):
    endless = ["dlrm", *settings(target=0.99, epochs=9999)]
    second = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", PROGRAM, "run", *endless]
    with subprocess.Popen(
        [*command(launcher, endless), ":", "-n", "1", *second],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        assert any("eval_accuracy" in line for line in job.stdout)
        os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        rest = job.communicate(timeout=60)[0]
    assert (
        job.returncode != 0
        and "RESULT" not in rest
        and '"success"' not in rest
        and "signal 9" in rest
    )


def test_trials_pass_their_drawn_seeds_through_a_launcher(trainmark):
    trainmark(
        "trials",
        "dlrm",
        "--out=runs",
        "--runs=1",
        "--",
        *command(OPEN_MPI, *[["dlrm", "--max-steps=1"]] * 2),
    )
    plan = json.loads(Path("runs/ledger.jsonl").read_text().splitlines()[0])
    assert logged(Path("runs/result_0.txt").read_text(), "seed") == plan["seeds"]


def test_nvidias_batch_is_that_of_one_rank(monkeypatch):
    for name, value in {
        "DGXNNODES": "1",
        "DGXNGPU": "2",
        "BATCHSIZE": "56",
        "GRADIENT_STEPS": "4",
    }.items():
        monkeypatch.setenv(name, value)
    done = launch(OPEN_MPI, *[["bert", "--preset=mini", "--nvidia-env", "--dry-run"]] * 2)
    assert (
        done.stdout.startswith("batch_size = 112\n") and "micro_batch_size = 14\n" in done.stdout
    ), done.stderr


def test_a_rank_without_samples_still_serves_its_rows():
    options = [
        "dlrm",
        "--seed=1",
        *settings(batch_size=1, warmup_steps=0, learning_rate=0.1, eval_every_epochs=1e-5),
        "--max-steps=3",
    ]
    alone, pair = (
        logged(launch(OPEN_MPI, *[options] * ranks).stdout, "eval_accuracy") for ranks in (1, 2)
    )
    assert alone and pair == pytest.approx(alone, rel=1e-6)
