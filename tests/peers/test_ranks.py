"""Several processes under real MPI."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from launching import (
    MPICH,
    OPEN_MPI,
    PROGRAM,
    SHORT_RUNS,
    TWO_COLUMNS,
    assert_same_update,
    command,
    launch,
)
from official import judge
from own_logs import logged, settings

pytestmark = pytest.mark.usefixtures("in_scratch")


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


@pytest.mark.parametrize("benchmark", SHORT_RUNS)
def test_any_number_of_ranks_makes_the_same_update(benchmark):
    assert_same_update(benchmark, (2, []), (3, []))


def test_a_rank_may_hold_no_column_of_the_split_tables():
    assert_same_update("dlrm", (3, []), **TWO_COLUMNS)


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
def test_ranks_that_differ_or_cannot_start_are_refused(launcher):
    for second, cause in [
        (
            ["--set=learning_rate=1"],
            "rank 0 has `learning_rate = 1.4`, and rank 1 has `learning_rate = 1.0`",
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


@pytest.mark.parametrize("launcher", [OPEN_MPI, MPICH])
def test_a_stopped_rank_ends_the_job_and_is_named(launcher):
    endless = ["dlrm", *settings(target=0.99, epochs=9999), "--threads=1", "--rank-timeout=3"]
    second = ["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", PROGRAM, "run", *endless]
    with subprocess.Popen(
        [*command(launcher, endless), ":", "-n", "1", *second],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        assert any("eval_accuracy" in line for line in job.stdout)
        # Ranks that are at work outlast the timeout.
        with pytest.raises(subprocess.TimeoutExpired):
            job.communicate(timeout=5)
        os.kill(int(Path("pid").read_text()), signal.SIGSTOP)
        rest = job.communicate(timeout=60)[0]
    assert job.returncode != 0 and '"success"' not in rest
    assert "aborted: rank 1 has stopped or is cut off" in rest


@pytest.mark.parametrize(
    ("variables", "status", "words"),
    [
        ({"PALS_RANKID": "3"}, 2, "launched as rank 3, but MPI made it rank 0 of 1"),
        ({"PALS_RANKID": "0"}, 1, "warning: a launcher started this process, but MPI found no"),
        ({"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": "8"}, 2, "8 processes were launched"),
        ({"SLURM_STEP_NUM_TASKS": "8"}, 2, "set TRAINMARK_ALONE=1"),
        ({"SLURM_STEP_NUM_TASKS": "8", "TRAINMARK_ALONE": "1"}, 1, "this process trains alone"),
    ],
)
def test_a_launched_process_never_trains_alone_in_silence(variables, status, words):
    library = {"TRAINMARK_MPI_LIBRARY": str(Path(MPICH).parents[1] / "lib/libmpi.so.12")}
    done = subprocess.run(
        [PROGRAM, "run", "dlrm", "--max-steps=1"],
        env=os.environ | library | variables,
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )
    assert done.returncode == status and words in done.stderr, done.stderr


def test_a_library_that_does_not_load_gives_its_reason(monkeypatch):
    Path("libmpi.so").write_text("not a library\n" * 10)
    monkeypatch.setenv("TRAINMARK_MPI_LIBRARY", str(Path("libmpi.so").resolve()))
    assert "invalid ELF header" in launch(MPICH, ["dlrm"], ["dlrm"]).stderr


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core is all of this machine")
def test_ranks_that_are_bound_to_few_cores_are_warned():
    bound = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    job = [*bound, *command(MPICH, *[["dlrm", "--max-steps=0"]] * 2)]
    done = subprocess.run(job, capture_output=True, text=True, check=False, timeout=60)
    assert "warning: the ranks are bound to 1 of this node's" in done.stderr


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


def files_opened_by_each_rank(ranks, *options):
    """For each rank, the names of the files that it opened before the clock, and on it."""
    traced = [
        word
        for rank in range(ranks)
        for word in (":", "-n", "1", "strace", "-f", "-ttt", "-e", "trace=openat", "-o")
        + (f"trace{rank}", PROGRAM, "run", *options)
    ]
    # The ranks' parent is strace, so they cannot find the library beside their launcher.
    library = {"TRAINMARK_MPI_LIBRARY": str(Path(OPEN_MPI).parents[1] / "lib/libmpi.so.40")}
    done = subprocess.run(
        [OPEN_MPI, *traced[1:]],
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | library,
    )
    assert "--max-steps" in done.stderr, done.stderr
    start = next(line for line in done.stdout.splitlines() if "run_start" in line)
    stop = next(line for line in done.stdout.splitlines() if "trainmark_seconds" in line)
    start, stop = (json.loads(line[9:])["time_ms"] / 1000 for line in (start, stop))
    for rank in range(ranks):
        calls = re.findall(r'([\d.]+) openat\(\w+, "(.*?)"', Path(f"trace{rank}").read_text())
        opened = [(float(time), Path(path).name) for time, path in calls]
        yield (
            {name for time, name in opened if time < start},
            {name for time, name in opened if start <= time < stop},
        )


def test_berts_ranks_read_disjoint_files_of_128(trainmark):
    trainmark("run", "bert", "--dry-run")
    mini = next(Path(os.environ["TRAINMARK_CACHE"]).glob("bert-*"))
    Path("data").mkdir()
    for index in range(500):
        Path(f"data/part-{index:05}-of-00500").symlink_to(mini / f"part-{index % 32:02}.tfrecord")
    Path("data/eval_10k").symlink_to(mini / "eval.tfrecord")

    ranks = list(files_opened_by_each_rank(2, "bert", "--data=data", "--max-steps=8"))
    before, first, second = (
        {name for name in names if name.startswith("part-")}
        for names in (ranks[1][0], ranks[0][1], ranks[1][1])
    )
    assert (len(before), len(first), len(second), len(first | second)) == (0, 64, 64, 128)


def test_speech_is_listed_on_the_clock_and_checked_once_a_node(trainmark, formats):
    speech = formats / "librispeech/LibriSpeech"
    trainmark("data", "prepare", "rnnt", speech, "--word-pieces=100", "--out=data")
    options = ["--data=data", "--max-steps=1", *settings(batch_size=2, classes=101)]
    (first_before, first), (second_before, second) = files_opened_by_each_rank(2, "rnnt", *options)

    def sounds(names):
        return sum(name.endswith(".flac") for name in names)

    assert (sounds(first_before), sounds(second_before)) == (38, 0)
    assert "train.json" in first & second and 0 < sounds(second) < 10


def test_two_ranks_that_share_a_patch_make_a_batch_of_one(monkeypatch):
    for name, value in {"DGXNGPU": "2", "BATCH_SIZE": "1", "ASYNC_PARAMS": "-sgs 2"}.items():
        monkeypatch.setenv(name, value)
    done = launch(OPEN_MPI, *[["unet3d", "--nvidia-env", "--dry-run"]] * 2)
    assert done.returncode == 0 and done.stdout.startswith("batch_size = 1\n"), done.stderr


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
