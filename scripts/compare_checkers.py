"""Time trainmark and the official tools on one organisation. Run it with mlperf-logging's Python.

It works on a copy, because the official tools write into the tree. It also measures trainmark's
memory on 500 MB of logs, both as many files and as one. Exits with 1 if a goal is missed.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LARGE_BYTES = 500_000_000
MEMORY_GOAL_MB = 100
# The package has lost DLRM's run count. Without it the checker would crash, and so finish early.
LAUNCHER = """import runpy, sys
if sys.argv[1] != "compliance_checker":
    from mlperf_logging.rcp_checker.rcp_checker import submission_runs
    submission_runs["training"]["dlrm"] = 5
runpy.run_module("mlperf_logging." + sys.argv.pop(1), run_name="__main__")
"""
# A child's peak starts at its parent's size, so the parent has to be small.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(command: list[str], folder: Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode > 1 or (done.returncode == 1 and "Traceback" in done.stderr):
            sys.exit(f"{command} did not finish:\n{done.stderr[-2000:]}")
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organisation", type=Path)
    parser.add_argument("ruleset")
    default = Path(__file__).resolve().parent.parent / "target/release/trainmark"
    parser.add_argument("--trainmark", type=Path, default=default)
    arguments = parser.parse_args()
    trainmark, ruleset, met = str(arguments.trainmark.resolve()), arguments.ruleset, True
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        organisation = shutil.copytree(arguments.organisation, scratch / "org")
        logs = sorted(organisation.rglob("result_*.txt"), key=lambda path: path.stat().st_size)
        total = sum(log.stat().st_size for log in logs)
        print(f"{len(logs)} logs, {total / 1e6:.1f} MB")
        typical = str(logs[len(logs) // 2])
        for ours, theirs, goal in [
            (["check", "org"], ["package_checker", "org", "training", ruleset], 50),
            (["summarize", "org"], ["result_summarizer", "org", "training", ruleset], 50),
            (["check", typical], ["compliance_checker", typical, "--ruleset", ruleset], 10),
        ]:
            fast = seconds([trainmark, *ours, "--ruleset", ruleset], scratch, 9)
            slow = seconds([sys.executable, "-c", LAUNCHER, *theirs], scratch, 3)
            print(
                f"{theirs[0]}: {slow:.3f} s; trainmark {ours[0]}: {fast:.4f} s; {slow / fast:.0f} times faster"
            )
            met &= slow / fast >= goal

        for copy in range(-(-LARGE_BYTES // total)):
            shutil.copytree(organisation, scratch / "many" / str(copy))
        largest = logs[-1].read_bytes().splitlines(keepends=True)
        block = b"".join(
            line for line in largest if b'"run_st' not in line and b'"init_st' not in line
        )
        with (scratch / "one.txt").open("wb") as file:
            file.writelines([*largest, *[block] * (LARGE_BYTES // len(block))])
        for path in ("many", "one.txt"):
            command = [
                sys.executable,
                "-c",
                PEAK_MEMORY,
                trainmark,
                "check",
                path,
                "--ruleset",
                ruleset,
            ]
            peak = int(subprocess.check_output(command, cwd=scratch)) * 1024 / 1e6
            print(f"500 MB of logs in `{path}`: peak memory {peak:.0f} MB")
            met &= peak < MEMORY_GOAL_MB
    sys.exit(not met)


if __name__ == "__main__":
    main()
