"""Ask mlperf-logging about a round's logs, for build_corpus.py. A crash is one of the answers."""

import contextlib
import io
import json
import logging
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mlperf_logging.benchmark_meta import get_allowed_benchmarks, get_result_file_counts
from mlperf_logging.compliance_checker import mlp_compliance
from mlperf_logging.package_checker import package_checker, seed_checker
from mlperf_logging.rcp_checker import rcp_checker
from mlperf_logging.result_summarizer import result_summarizer
from mlperf_logging.system_desc_checker import system_desc_checker

Answer = dict[str, Any]
Entries = dict[str, Answer]

USAGE = "training"
# The package has lost this run count, and crashes on every DLRM folder without it.
rcp_checker.submission_runs[USAGE]["dlrm"] = 5
logging.disable(logging.CRITICAL)


def tool() -> str:
    return f"mlperf-logging {version('mlperf-logging')}"


def benchmarks(round_: str) -> list[str]:
    return sorted(set(get_allowed_benchmarks(USAGE, f"{round_}.0")))


def verdict(passes: Callable[[], object]) -> str:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return "pass" if passes() else "fail"
    except Exception:  # noqa: BLE001 - the official tools crash in many ways
        return "crash"


def of_log(log: Path, round_: str, werror: bool = False) -> str:
    ruleset = f"{round_}.0"
    checker = mlp_compliance.ComplianceChecker(USAGE, ruleset, quiet=True, werror=werror)
    # A crash leaves this list filled.
    mlp_compliance.enqueued_configs.clear()
    return verdict(lambda: checker.check_file(str(log), f"{USAGE}_{ruleset}/common.yaml"))


def of_rcp_test(folder: Path, ruleset: str, points: str, by_train_samples: bool = False) -> Answer:
    answer: Answer = {}

    def passes() -> object:
        logs = [str(log) for log in folder.glob("result_*.txt")]
        answer["convergence"] = rcp_checker.get_submission_epochs(logs, ruleset, by_train_samples)[
            1
        ]
        passed, _, answer["norm_factor"] = rcp_checker.check_directory(
            str(folder), USAGE, ruleset, False, by_train_samples, rcp_pass=points
        )
        return passed

    answer["verdict"] = verdict(passes)
    return answer


def of_convergence(folder: Path, ruleset: str, division: str) -> Answer:
    if division != "closed" or folder.name == "minigo":
        return {"applies": False}
    answer = {
        "applies": True,
        "default": of_rcp_test(folder, ruleset, "pruned_rcps"),
        "full_rcps": of_rcp_test(folder, ruleset, "full_rcps"),
    }
    if folder.name == "bert":
        answer["bert_train_samples"] = of_rcp_test(folder, ruleset, "pruned_rcps", True)
    return answer


def of_score(folder: Path, ruleset: str) -> Answer:
    answer: Answer = {"minutes": None, "energy": None, "run_minutes": {}}

    def summarize() -> None:
        runs, _, answer["minutes"], answer["energy"], _ = (
            result_summarizer._compute_strong_score_standalone(
                folder.name,
                folder.parent.name,
                (folder / "power").is_dir(),
                str(folder),
                USAGE,
                ruleset,
                return_full_scores=True,
            )
        )
        answer["run_minutes"] = {Path(log).name: minutes for log, minutes in runs.items()}

    verdict(summarize)
    return answer


def of_system(description: Path, ruleset: str) -> str:
    return verdict(
        lambda: system_desc_checker.check_system_desc(str(description), USAGE, ruleset)[0]
    )


def of_seeds(logs: list[Path], ruleset: str) -> str:
    checker = seed_checker.SeedChecker(ruleset)
    return verdict(lambda: checker.check_seeds([str(log) for log in logs]))


def of_package(folder: Path, ruleset: str) -> str:
    """This writes scaling.json into the tree, so it has to come after the scores."""
    quiet, others = True, [False] * 4
    return verdict(
        lambda: (
            package_checker.check_systems(str(folder), USAGE, ruleset)
            and package_checker.check_training_result_files(
                str(folder), USAGE, ruleset, quiet, *others
            )
        )
    )


def division_of(run_folder: Path) -> str:
    description = run_folder.parents[2] / "systems" / f"{run_folder.parent.name}.json"
    return str(json.loads(description.read_bytes()).get("division"))


def of_tree(tree: Path, round_: str) -> dict[str, Entries]:
    """The entries of each answer file, by paths that start with the organisation."""
    ruleset = f"{round_}.0"
    files: dict[str, Entries] = {
        name: {} for name in ("compliance", "rcp", "scores", "systems", "packages")
    }

    def name(path: Path) -> str:
        return path.relative_to(tree).as_posix()

    for organisation in sorted(folder for folder in tree.iterdir() if folder.is_dir()):
        for description in sorted(organisation.glob("systems/*.json")):
            files["systems"][name(description)] = {"verdict": of_system(description, ruleset)}
        folders: Entries = {}
        for folder in sorted(organisation.glob("results/*/*")):
            logs = sorted(folder.glob("result_*.txt"))
            verdicts = {name(log): {"verdict": of_log(log, round_)} for log in logs}
            files["compliance"] |= verdicts
            files["scores"][name(folder)] = of_score(folder, ruleset)
            files["rcp"][name(folder)] = of_convergence(folder, ruleset, division_of(folder))
            folders[name(folder)] = {
                "division": division_of(folder),
                "files": len(logs),
                "expected_files": get_result_file_counts(USAGE)[folder.name],
                "noncompliant": sum(answer["verdict"] != "pass" for answer in verdicts.values()),
                "seeds": of_seeds(logs, ruleset),
            }
        overall = {"verdict": of_package(organisation, ruleset)}
        files["packages"][organisation.name] = {"default": overall, "dirs": folders}
    return files
