"""Time trainmark, eager PyTorch and `torch.compile` on the same work, in turn. Run it with PyTorch's Python.

Prints a table, and exits with 1 if trainmark misses a goal. The goals are for two threads.
Each round also times a baseline of trainmark's own: one thread, or with --precision bf16, f32.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
Report = dict[str, Any]


@dataclass
class Work:
    # The most that our time may be, over that of the faster PyTorch.
    max_ratio: float
    # The least that two threads must gain over one.
    min_scaling: float = 1.8
    # The least that bf16 must gain over f32.
    min_bf16_gain: float = 0.0
    settings: tuple[str, ...] = ()
    # Timed in a round of a probe.
    steps: int = 2


# The uneven lengths are octiles: of examples made from a sample of Wikipedia, and of LibriSpeech's dev-clean.
WORKS = {
    "mini-bert": Work(0.30, min_scaling=1.4),
    "mini-dlrm": Work(0.27, min_scaling=1.4),
    "mini-rnnt": Work(0.30, min_scaling=1.4),
    "mini-unet3d": Work(0.38, min_scaling=1.4),
    "mini-llama31_8b": Work(0.35, min_scaling=1.4),
    "probe-bert": Work(0.58, min_bf16_gain=1.4, steps=1),
    "probe-dlrm": Work(0.65, steps=15),
    "probe-rnnt": Work(0.65),
    "probe-unet3d": Work(0.38),
    "probe-llama31_8b": Work(0.80, min_bf16_gain=1.4, steps=1),
    "uneven-bert": Work(
        0.5,
        settings=(
            "layers=8",
            "batch_size=8",
            "micro_batch_size=8",
            "generated_lengths=[52,148,345,512,512,512,512,512]",
        ),
        steps=1,
    ),
    "uneven-rnnt": Work(0.5, settings=("generated_lengths=[82,107,139,168,211,261,322,434]",)),
}
COLUMNS = [
    "Work",
    "Seconds: ours, eager, compiled",
    "Ratio",
    "Gain over the baseline",
    "GB: ours, PyTorch",
    "Of the f32 peak: ours, PyTorch",
    "Missed",
]


@dataclass
class Round:
    ours: Report
    baseline: Report
    eager: Report
    compiled: Report


def output(*command: str | Path, highest_status: int = 0, **variables: str) -> str:
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if not 0 <= done.returncode <= highest_status:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def mini_run(program: str, options: list[str], cache: str) -> Report:
    """One whole run of ours, with the options that give PyTorch as many updates and evaluations.

    A run that misses the target will do too, as about one of U-Net's in 80 does: PyTorch gets the same work.
    """
    log = output(program, "run", *options, "--seed=1", highest_status=1, TRAINMARK_CACHE=cache)
    records = [json.loads(line[9:]) for line in log.splitlines() if line.startswith(":::MLLOG")]
    last = {record["key"]: record["value"] for record in records}
    seconds = sum(last["trainmark_seconds"].values())
    steps = round(last["throughput"] * seconds / last["global_batch_size"])
    evaluations = sum(record["key"] == "eval_accuracy" for record in records)
    data = next(Path(cache).glob(f"{options[0]}-*"))
    return {
        "run_seconds": seconds,
        # Other threads or another precision round differently, and may need other steps.
        "step_seconds": seconds / steps,
        "peak_memory_bytes": last["peak_memory_bytes"],
        "peer_options": [f"--like={data}", f"--steps={steps}", f"--evaluations={evaluations}"],
    }


def probe(program: str, options: list[str], steps: int) -> Report:
    report: Report = json.loads(output(program, "probe", *options, f"--steps={steps}", "--json"))
    return report | {"peer_options": [f"--steps={steps}"]}


def one_round(program: str, name: str, threads: int, precision: str, cache: str) -> Round:
    kind, benchmark = name.split("-")
    work = [benchmark, *(f"--set={setting}" for setting in WORKS[name].settings)]
    options = [*work, f"--threads={threads}", f"--precision={precision}"]
    baseline_options = [*work, f"--threads={1 if precision == 'f32' else threads}"]

    def run_ours(options: list[str]) -> Report:
        if kind == "mini":
            return mini_run(program, options, cache)
        return probe(program, options, WORKS[name].steps)

    baseline = run_ours(baseline_options)
    ours = run_ours(options)
    peer = [sys.executable, str(ROOT / "scripts/torch_probe.py"), *options, *ours["peer_options"]]
    eager = json.loads(output(*peer))
    compiled = json.loads(output(*peer, "--compile"))
    return Round(ours, baseline, eager, compiled)


def median(reports: list[Report], key: str) -> float:
    return float(statistics.median(report[key] for report in reports))


def misses(work: Work, precision: str, ratio: float, gain: float) -> list[str]:
    max_ratio = work.max_ratio if precision == "f32" else 1.0
    min_gain = work.min_scaling if precision == "f32" else work.min_bf16_gain
    missed = []
    if ratio > max_ratio:
        missed.append(f"a ratio of {max_ratio}")
    if gain < min_gain:
        missed.append(f"a gain of {min_gain}")
    return missed


def table_row(name: str, rounds: list[Round], precision: str, peak: float) -> list[str]:
    """The cells under COLUMNS."""
    is_mini = name.startswith("mini")
    key = "run_seconds" if is_mini else "step_seconds"
    ours = median([each.ours for each in rounds], key)
    eager = median([each.eager for each in rounds], key)
    compiled = median([each.compiled for each in rounds], key)
    faster = min(eager, compiled)
    baseline_step = median([each.baseline for each in rounds], "step_seconds")
    gain = baseline_step / median([each.ours for each in rounds], "step_seconds")

    first = rounds[0]
    peer = first.eager if eager < compiled else first.compiled
    seconds_at_peak = peer["operations_per_step"] / peak
    return [
        name,
        f"{ours:.3g}, {eager:.3g}, {compiled:.3g}",
        f"{ours / faster:.2f}",
        f"{gain:.2f}",
        f"{first.ours['peak_memory_bytes'] / 1e9:.2f}, {peer['peak_memory_bytes'] / 1e9:.2f}",
        "" if is_mini else f"{seconds_at_peak / ours:.0%}, {seconds_at_peak / faster:.0%}",
        ", ".join(misses(WORKS[name], precision, ours / faster, gain)),
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}; all by default"
    )
    parser.add_argument(
        "--threads", type=int, action="append", help="2 by default; may be repeated"
    )
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--programs",
        type=Path,
        default=ROOT / "target/release",
        help="where `cargo build --release --workspace --bins --examples` left them",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"there is no work {unknown.pop()!r}")
    return arguments


def print_table(arguments: argparse.Namespace, threads: int, cache: str) -> bool:
    """Returns whether every goal was met."""
    programs = arguments.programs.resolve()
    program = str(programs / "trainmark")
    precision = arguments.precision
    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|")
    has_met_all = True
    for name in arguments.works or WORKS:
        rounds = []
        peak = 0.0
        for _ in range(arguments.rounds):
            # On a shared machine a single measurement can be half of the true peak.
            gigaflops = output(programs / "examples/fma_peak", RAYON_NUM_THREADS=str(threads))
            peak = max(peak, 1e9 * float(gigaflops))
            rounds.append(one_round(program, name, threads, precision, cache))
        cells = table_row(name, rounds, precision, peak)
        print(f"| {' | '.join(cells)} |", flush=True)
        if cells[COLUMNS.index("Missed")]:
            has_met_all = False
    version = rounds[0].eager["version"]
    print(f"\nPyTorch {version}; FMA peak {peak / 1e9:.0f} GFLOP/s on {threads} threads.\n")
    return has_met_all


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as cache:
        verdicts = [print_table(arguments, threads, cache) for threads in arguments.threads or [2]]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
