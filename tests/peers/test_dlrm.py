"""DLRM on real Criteo lines."""

from own_logs import faulted_keys


def test_a_closed_dlrm_log_lacks_only_its_accuracy(trainmark, tmp_path, formats):
    days = [
        formats / "criteo" / name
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
