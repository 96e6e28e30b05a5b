"""The official compliance checker on the logs that trainmark writes."""

import os
from pathlib import Path

from official import judge

FORMATS = Path(os.environ["TRAINMARK_SHARED"]).resolve() / "formats"


def faulted_keys(log):
    _, checker = judge(log, "training", "1.0.0")
    assert "training_1.0.0/closed_common.yaml" in checker.files
    unkeyed = [
        "eval_accuracy" if "for eval_accuracy" in message else message
        for message in checker.not_overwritable
    ]
    return {*checker.overwritable, *unkeyed}


def test_mini_logs_pass(trainmark, tmp_path):
    assert trainmark("trials", "dlrm", "--out", "runs", "--seed", 1).returncode == 0
    logs = list((tmp_path / "runs").glob("result_*.txt"))
    assert [judge(log, "training", "1.0.0")[0] for log in logs] == [True] * 5


def test_a_closed_dlrm_log_lacks_only_its_accuracy(trainmark, tmp_path):
    days = [
        FORMATS / "criteo" / name
        for name in ("terabyte_head.tsv.gz", "kaggle_train.tsv", "kaggle_dev.tsv")
    ]
    assert trainmark("data", "prepare", "dlrm", *days, "--out", "data").returncode == 0
    assert trainmark("data", "verify", "dlrm", "data").returncode == 0
    # One run is cut short before any evaluation; the other ends its single epoch below the target.
    for log, options in [
        ("cut.txt", ["--set", "batch_size=64", "--max-steps", 2]),
        ("whole.txt", []),
    ]:
        ran = trainmark(
            "run", "dlrm", "--preset", "reference", "--data", "data", "--log", log, *options
        )
        assert ran.returncode == 1
        assert faulted_keys(tmp_path / log) == {"eval_accuracy"}
