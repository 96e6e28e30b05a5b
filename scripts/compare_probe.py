"""Time `trainmark probe` and the same update in eager PyTorch, in turn. Run it with PyTorch's Python.

Exits with 1 if trainmark takes more than --limit of PyTorch's time.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark")
    parser.add_argument("--trainmark", default=str(SCRIPTS.parent / "target/release/trainmark"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=10, help="timed updates in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--limit", type=float, default=0.85)
    arguments = parser.parse_args()
    options = [arguments.benchmark, f"--threads={arguments.threads}", f"--steps={arguments.steps}"]
    commands = {
        "trainmark": [arguments.trainmark, "probe", *options, "--json"],
        "PyTorch": [sys.executable, str(SCRIPTS / "torch_probe.py"), *options],
    }
    reports: dict[str, list[dict[str, float]]] = {name: [] for name in commands}
    for _ in range(arguments.rounds):
        for name, command in commands.items():
            reports[name].append(json.loads(subprocess.check_output(command)))
    medians = {}
    for name, rounds in reports.items():
        seconds = sorted(report["step_seconds"] for report in rounds)
        medians[name] = statistics.median(seconds)
        memory = max(report["peak_memory_bytes"] for report in rounds) / 1e9
        print(
            f"{name:>9}: {medians[name]:.4f} s an update ({seconds[0]:.4f} to {seconds[-1]:.4f}), {memory:.2f} GB"
        )
    ratio = medians["trainmark"] / medians["PyTorch"]
    print(f"    ratio: {ratio:.3f}, against PyTorch {reports['PyTorch'][0]['version']}")
    sys.exit(ratio > arguments.limit)


if __name__ == "__main__":
    main()
