"""Measure how often `trainmark ab` is right on this machine, with a limit of 5% and two minutes.

It gates a command against itself, and against a copy whose output has all its times stretched by 15%.
So the noise is the machine's own, and the slowdown is exact. Run nothing else meanwhile.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLANTED_FACTOR = 1.15
SHORT_PROBE = ["probe", "dlrm", "--preset=mini", "--steps=100", "--threads=1", "--json"]
TIME = re.compile(r'(?<="time_ms": )\d+')


def stretched_log(log: str) -> str:
    start = int(TIME.findall(log)[0])
    return TIME.sub(lambda time: str(start + round(PLANTED_FACTOR * (int(time[0]) - start))), log)


def stretched_probe(text: str) -> str:
    probe = json.loads(text)
    probe["step_seconds"] *= PLANTED_FACTOR
    probe["data_wait_seconds"] *= PLANTED_FACTOR
    probe["samples_per_second"] /= PLANTED_FACTOR
    return json.dumps(probe)


def tally(trainmark: str, a: str, b: str, tries: int) -> Counter[str]:
    reports = []
    for _ in range(tries):
        command = [trainmark, "ab", f"--a={a}", f"--b={b}", "--max-slowdown=5%", "--time-limit=2m"]
        done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
        if not done.stdout:
            raise SystemExit(done.stderr)
        report = json.loads(done.stdout)
        reports.append(report)
        print(f"  {report['verdict']}: {report['throughput_ratio']:.3f}", flush=True)
    verdicts = Counter(report["verdict"] for report in reports)
    pairs = statistics.median(report["pairs"] for report in reports)
    seconds = statistics.median(report["seconds"] for report in reports)
    print(f"  {dict(verdicts)}; median of {pairs} pairs and {seconds:.0f} s")
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trainmark", default=str(ROOT / "target/release/trainmark"))
    parser.add_argument("--command", help="the one to gate [default: a short probe of DLRM]")
    parser.add_argument("--stretch", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.stretch:
        output = sys.stdin.read()
        print(stretched_probe(output) if output.startswith("{") else stretched_log(output))
        return

    command = arguments.command or shlex.join([arguments.trainmark, *SHORT_PROBE])
    slowed = f"{command} | {shlex.join([sys.executable, __file__, '--stretch'])}"
    print("identical commands:")
    same = tally(arguments.trainmark, command, command, 20)
    print("a slowdown of 15%:")
    planted = tally(arguments.trainmark, slowed, command, 10)
    if same["slower"] > 1 or same["pass"] < 15 or planted["slower"] < 9:
        raise SystemExit("the gate is not reliable enough on this machine")


if __name__ == "__main__":
    main()
