"""Times two builds of trainmark in alternating pairs, on the mini presets and the probes.

The order within a pair alternates too, so that a machine which drifts favours neither build.
"""

import argparse
import json
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

BENCHMARKS = ["bert", "dlrm", "rnnt", "unet3d"]
WORKS = [f"{kind}-{benchmark}" for kind in ("mini", "probe") for benchmark in BENCHMARKS]
MARKER = ":::MLLOG "
# Each probe takes a few seconds at least.
PROBE_STEPS = {"bert": 1, "dlrm": 12, "rnnt": 2, "unet3d": 3}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    evaluations: list[float]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def measure(binary: Path, work: str) -> Measurement:
    """A mini run's time to its target, or the time of a probe's update, at seed 1."""
    kind, benchmark = work.split("-")
    if kind == "probe":
        steps = f"--steps={PROBE_STEPS[benchmark]}"
        report = json.loads(output_of(binary, "probe", benchmark, "--seed=1", steps, "--json"))
        return Measurement(report["step_seconds"], [])
    lines = output_of(binary, "run", benchmark, "--seed=1").splitlines()
    records = [json.loads(line.removeprefix(MARKER)) for line in lines if line.startswith(MARKER)]
    times = {record["key"]: record["time_ms"] for record in records}
    evaluations = [record["value"] for record in records if record["key"] == "eval_accuracy"]
    return Measurement((times["run_stop"] - times["run_start"]) / 1000, evaluations)


def compare(old: Path, new: Path, work: str, pairs: int) -> str:
    """One row of the table."""
    olds: list[Measurement] = []
    news: list[Measurement] = []
    for pair in range(pairs):
        turns = [(old, olds), (new, news)]
        for binary, measurements in turns if pair % 2 == 0 else reversed(turns):
            measurements.append(measure(binary, work))

    ratios = [after.seconds / before.seconds for before, after in zip(olds, news, strict=True)]
    best_old = min(measurement.seconds for measurement in olds)
    best_new = min(measurement.seconds for measurement in news)
    agreement = ""
    if olds[0].evaluations:
        agreement = "the same" if olds[0].evaluations == news[0].evaluations else "different"
    cells = [
        work,
        str(pairs),
        f"{statistics.median(ratios):.3f}",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{best_old:.3f}, {best_new:.3f}",
        agreement,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a trainmark binary")
    parser.add_argument("new", type=Path, help="another")
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=WORKS)
    arguments = parser.parse_args()
    print("| Work | Pairs | New over old: median | Range | Best seconds: old, new | Evaluations |")
    print("|---|---|---|---|---|---|")
    for work in arguments.only:
        print(compare(arguments.old, arguments.new, work, arguments.pairs), flush=True)


if __name__ == "__main__":
    main()
