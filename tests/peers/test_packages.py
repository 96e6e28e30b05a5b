"""Generated submissions of every round: RCP test, package verdict and result tables."""

import csv
import json
import math
import random
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest
from mlperf_logging.benchmark_meta import get_result_file_counts
from mlperf_logging.package_checker import package_checker
from mlperf_logging.rcp_checker import rcp_checker
from mlperf_logging.result_summarizer import result_summarizer
from mlperf_logging.system_desc_checker import system_desc_checker
from official import ROUNDS, our_name, passing_log, render, variants

FIELDS = next(
    constant
    for constant in system_desc_checker.check_system_desc.__code__.co_consts
    if isinstance(constant, tuple) and "cooling" in constant
)


def points(usage, version, benchmark):
    path = Path(rcp_checker.__file__).parent / f"{usage}_{version}/rcps_{benchmark}.json"
    found = json.loads(path.read_text()).values() if path.exists() else []
    return sorted(
        (point["BS"], point.get("samples to converge") or point["Epochs to converge"])
        for point in found
    )


def write_runs(folder, usage, version, variant, batch, work, rng):
    """One log for each of the values in `work`; None stands for a run that was aborted."""
    folder.mkdir(parents=True)
    events, _ = passing_log(usage, version, *variant, batch)
    for run, value in enumerate(work):
        edited = json.loads(json.dumps(events))
        for event in edited:
            if event["key"] == "seed":
                event["value"] = run + 1
            if (
                event["key"].startswith("eval_")
                and event["metadata"].get("epoch_num") == 2
                and version != "0.6.0"
            ):
                event["metadata"] |= dict.fromkeys(
                    ["epoch_num", "samples_count", "step_num"], value or 3
                )
        edited[-1]["time_ms"] += rng.randrange(10**6)
        edited[-1]["metadata"]["status"] = "success" if value else "aborted"
        (folder / f"result_{run}.txt").write_text(render(edited, version))


def closed_variants(usage, version):
    return {
        variant[1]: variant
        for variant in variants(usage, version)
        if variant[0] == "closed" and variant[1] != "ncf"
    }.values()


@pytest.mark.parametrize(("usage", "version"), [round for round in ROUNDS if round[1] >= "1"])
def test_rcp_verdicts_agree(usage, version, trainmark, tmp_path):
    rng, folders = random.Random(version), []
    for variant in closed_variants(usage, version):
        benchmark = variant[1]
        known = points(usage, version, benchmark)
        between = [((a + b) // 2, values) for (a, values), (b, _) in zip(known, known[1:])]  # noqa: RUF007
        beyond = (
            [(known[0][0] // 2, known[0][1]), (known[-1][0] * 2, known[-1][1])] if known else []
        )
        for batch, values in rng.sample(known + between, min(5, len(known + between))) + beyond:
            speed = rng.choice([1, 1, 0.97, 0.9])
            work = [
                None if rng.random() < 0.06 else rng.choice(values) * speed
                for _ in range(get_result_file_counts(usage)[benchmark])
            ]
            folders.append(tmp_path / str(len(folders)) / benchmark)
            write_runs(folders[-1], usage, version, variant, batch, work, rng)
    outcomes = set()
    for mode, flags in [("pruned_rcps", []), ("full_rcps", ["--full-rcps"])]:
        sets = trainmark(
            "check", *folders, "--ruleset", our_name(usage, version), *flags, "--json"
        )["sets"]
        for folder, found in zip(folders, sets, strict=True):
            passed, _, factor = rcp_checker.check_directory(
                str(folder), usage, version, False, False, rcp_pass=mode
            )
            assert (found["rcp"]["verdict"] == "pass") == passed, (folder, found["rcp"])
            assert found["rcp"]["norm_factor"] == pytest.approx(factor, rel=1e-9), folder
            outcomes.add(passed)
    assert outcomes == {True, False}


def write_power(folder, runs, rng):
    def write(name, run, events):
        path = folder / "power" / f"result_{run}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            render(
                [{"time_ms": t, "key": k, "value": v, "metadata": ""} for t, k, v in events],
                "1.0.0",
            )
        )

    for run in range(runs):
        for node in range(2):
            readings = [
                (1000 + rng.randrange(9000), "power_reading", rng.uniform(200, 900))
                for _ in range(9)
            ]
            stop = [(9000, "power_measurement_stop", None)] * node
            write(
                f"node_{node}.txt",
                run,
                [
                    (1500, "power_measurement_start", None),
                    *readings,
                    *stop,
                    (1, "conversion_eff", 0.9),
                ],
            )
        write("sw_0.txt", run, [(1, "conversion_eff", 0.8), (2, "interconnect_power_est", 300)])


def write_package(root, usage, version, rng):
    description = dict.fromkeys(FIELDS, "2") | {
        "division": "closed",
        "status": "Preview",
        "submitter": "Org",
        "hw_notes": "a, b",
    }
    (root / "systems").mkdir(parents=True)
    (root / "systems/sys.json").write_text(json.dumps(description))
    for variant in closed_variants(usage, version):
        benchmark = variant[1]
        batch, values = (points(usage, version, benchmark) or [(256, [5])])[-1]
        runs = get_result_file_counts(usage)[benchmark]
        # These three tie their evaluations to a grid, which the work written here would leave.
        if benchmark not in ("deepseekv3_671b", "dlrmv4", "qwen35_397b_grpo"):
            for scaling in ["strong", "weak"] if usage == "hpc" else [""]:
                folder = root / "results/sys" / scaling / benchmark
                write_runs(
                    folder,
                    usage,
                    version,
                    variant,
                    batch,
                    [max(values) * 2] * (runs + (scaling == "weak")),
                    rng,
                )
    last = min((root / "results/sys" / ("strong" if usage == "hpc" else "")).iterdir())
    if version != "0.6.0":
        write_power(last, get_result_file_counts(usage)[last.name], rng)
    return last


def official_package_verdict(root, usage, version):
    try:
        results = package_checker.check_training_result_files(
            str(root), usage, version, True, False, False, False, False
        )
        return results and (
            version < "1" or package_checker.check_systems(str(root), usage, version)
        )
    except Exception:  # noqa: BLE001 - a crash is one of the answers
        return False


def replace(path, old, new):
    path.write_text(path.read_text().replace(old, new))


FAULTS = {
    "none": lambda root, runs: None,
    "a run short": lambda root, runs: (runs / "result_0.txt").unlink(),
    "one bad run": lambda root, runs: replace(runs / "result_0.txt", "run_start", "x"),
    "two bad runs": lambda root, runs: [
        replace(runs / f"result_{i}.txt", "run_start", "x") for i in (0, 1)
    ],
    "a crashing run": lambda root, runs: replace(runs / "result_0.txt", '"closed"', '"shut"'),
    "a seed twice": lambda root, runs: replace(
        runs / "result_1.txt", '"seed", "value": 2', '"seed", "value": 1'
    ),
    "a seed twice, bypassed": lambda root, runs: (
        FAULTS["a seed twice"](root, runs),
        (runs / "package_checker_params").write_text("seed-checker-bypass"),
    ),
    "a bypass with a newline": lambda root, runs: (
        FAULTS["a seed twice"](root, runs),
        (runs / "package_checker_params").write_text("seed-checker-bypass\n"),
    ),
    "two runs without power": lambda root, runs: [
        shutil.rmtree(runs / f"power/result_{i}", ignore_errors=True) for i in (0, 1)
    ],
    "an unknown folder": lambda root, runs: runs.rename(runs.with_name("other")),
    "no description": lambda root, runs: (root / "systems/sys.json").unlink(),
    "a missing field": lambda root, runs: replace(root / "systems/sys.json", "cooling", "x"),
    "a number": lambda root, runs: replace(
        root / "systems/sys.json", '"accelerators_per_node": "2"', '"accelerators_per_node": 2'
    ),
    "an old status": lambda root, runs: replace(root / "systems/sys.json", "Preview", "onprem"),
    "a byte-order mark": lambda root, runs: replace(root / "systems/sys.json", "{", "\ufeff{"),
}


@pytest.mark.parametrize(("usage", "version"), ROUNDS)
def test_package_verdicts_agree(usage, version, trainmark, tmp_path):
    runs = write_package(tmp_path / "clean", usage, version, random.Random(version)).relative_to(
        tmp_path / "clean"
    )
    for name, fault in FAULTS.items():
        root = shutil.copytree(tmp_path / "clean", tmp_path / name)
        fault(root, root / runs)
        ours = trainmark("package_checker", root, usage, version)
        assert (ours.returncode == 0) == official_package_verdict(root, usage, version), (
            name,
            ours.stderr[-2000:],
        )
        assert name != "none" or ours.returncode == 0, ours.stderr[-2000:]


def assert_same_table(ours, theirs):
    rows = [list(csv.reader(path.read_text().splitlines())) for path in (ours, theirs)]
    assert len(rows[0]) == len(rows[1]) > 1
    for row, expected in zip(*rows):
        for column, cell, wanted in zip(rows[1][0] + [""] * 99, row, expected):
            assert cell == wanted or math.isclose(float(cell), float(wanted), rel_tol=1e-9), column
        assert len(row) == len(expected)


@pytest.mark.parametrize(("usage", "version"), ROUNDS)
def test_result_tables_agree(usage, version, trainmark, tmp_path, monkeypatch):
    runs = write_package(tmp_path / "Org", usage, version, random.Random(version))
    (runs / "scaling.json").write_text('{"scaling_factor": 1.25}')
    trainmark("result_summarizer", "Org", usage, version, "-csv", "ours.csv", "--xlsx", "ours.xlsx")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", "Org", usage, version, "--csv", "theirs.csv"])
    try:
        result_summarizer.main()
    except KeyError:
        # It dies on its last table, that of power under weak scaling, having written the others.
        assert usage == "hpc"
    assert_same_table(tmp_path / "ours.csv", tmp_path / "theirs.csv")
    assert_same_table(tmp_path / "ours_detailed.csv", tmp_path / "theirs_detailed.csv")
    ours, theirs = (
        json.loads(Path(f"{name}_detailed.json").read_text()) for name in ("ours", "theirs")
    )
    assert ours == [pytest.approx(row) for row in theirs]
    header = next(openpyxl.load_workbook("ours.xlsx")["scores"].values)
    assert list(header) == Path("theirs.csv").read_text().splitlines()[0].split(",")
