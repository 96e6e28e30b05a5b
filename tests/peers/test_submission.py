"""From nothing to a package that the official tools accept and score as we do."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mlperf_logging.rcp_checker import rcp_checker
from official import judge


def official(tool, *arguments, cwd):
    command = [sys.executable, "-m", f"mlperf_logging.{tool}", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def test_the_official_tools_accept_our_package(trainmark, tmp_path):
    # TRAINMARK_PACKAGE names a package of the whole suite, which takes minutes to make.
    package = os.environ.get("TRAINMARK_PACKAGE")
    if not package:
        options = [
            "--out=runs",
            "--seed=1",
            "--package=submission",
            "--org=Example",
            "--system=box",
        ]
        ran = trainmark("trials", "dlrm", "--threads=2", *options)
        assert ran.returncode == 0 and "PASS: " in ran.stdout
        package = tmp_path / "submission/Example"
    package = Path(package).resolve()
    for tool, subject, verdict in [
        ("package_checker", package, "PACKAGE CHECKER FOUND NO ERRORS"),
        (
            "system_desc_checker",
            next(package.glob("systems/*")),
            "System description checker passed",
        ),
    ]:
        assert verdict in official(tool, subject, "training", "1.0.0", cwd=tmp_path)
    official("result_summarizer", package, "training", "1.0.0", "--csv", "scores.csv", cwd=tmp_path)
    [row] = csv.DictReader((tmp_path / "scores.csv").open())
    sets = trainmark("summarize", package, "--json")["sets"]
    assert sets and row["division"] == "open" and "not an MLPerf result" in row["notes"]
    for ours in sets:
        assert float(row[ours["benchmark"]]) == pytest.approx(ours["minutes"], rel=1e-12)

    scripts = next(package.glob("benchmarks/dlrm/implementations/*/setup.sh")).parent
    path = {"PATH": f"{Path(os.environ['TRAINMARK']).resolve().parent}:{os.environ['PATH']}"}
    for script in (["setup.sh"], ["init_datasets.sh"], ["run_and_time.sh", "--seed=1"]):
        output = subprocess.check_output(
            [scripts / script[0], *script[1:]], env=os.environ | path, text=True
        )
    assert output.splitlines()[-1].startswith("RESULT,DLRM")


@pytest.mark.parametrize("benchmark", ["bert", "rnnt", "unet3d"])
def test_a_mini_run_converges_and_passes_the_official_checker(trainmark, tmp_path, benchmark):
    assert trainmark("run", benchmark, "--seed=1", "--threads=2", "--log=log.txt").returncode == 0
    assert judge(tmp_path / "log.txt", "training", "1.0.0")[0]


@pytest.mark.parametrize("benchmark", ["bert", "dlrm", "llama31_8b", "rnnt", "unet3d"])
def test_a_mini_run_converges_in_bf16(trainmark, monkeypatch, benchmark):
    # A CPU that has the instructions uses them all the same.
    monkeypatch.setenv("TRAINMARK_EMULATE_BF16", "1")
    done = trainmark("run", benchmark, "--seed=1", "--threads=2", "--precision=bf16")
    assert done.returncode == 0 and "bf16" in done.stdout, done.stderr


@pytest.mark.parametrize("benchmark", ["bert", "dlrm", "rnnt", "unet3d"])
def test_the_official_checker_takes_our_rcps(trainmark, benchmark):
    file = Path(__file__).resolve().parents[2] / f"rcp/mini/{benchmark}.json"
    with file.open() as opened:
        checker = rcp_checker.RCP_Checker("training", "1.0.0", benchmark, False, rcp_file=opened)
    points = json.loads(file.read_text())
    assert checker.rcp_data.keys() == points.keys()
    for point in checker.rcp_data.values():
        ours = trainmark(
            "rcp", "show", benchmark, "--ruleset=mini-1", "--batch", point["BS"], "--json"
        )
        assert ours["min_mean"] == pytest.approx(point["RCP Mean"] / point["Max Speedup"], abs=1e-3)


def test_evaluating_on_training_data_is_caught(trainmark, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINMARK_CACHE", str(tmp_path / "cache"))
    trainmark("run", "dlrm", "--dry-run")
    [data] = (tmp_path / "cache").glob("dlrm-*")
    (data / "test_data.bin").write_bytes((data / "train_data.bin").read_bytes())
    manifest = json.loads((data / "dataset.json").read_text())
    (data / "dataset.json").write_text(json.dumps(manifest | {"eval": manifest["train"]}))
    assert (
        trainmark(
            "trials", "dlrm", "--data", data, "--seed=1", "--threads=2", "--out=runs"
        ).returncode
        == 0
    )
    [found] = trainmark("check", "runs", "--json")["sets"]
    assert found["rcp"]["verdict"] == "fail"
    assert [each["level"] for each in found["findings"] if each["code"] == "rcp-failed"] == [
        "warning"
    ]
