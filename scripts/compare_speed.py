"""Time trainmark, eager PyTorch and `torch.compile` on the same work, in turn. Run it with PyTorch's Python.

Prints a table, and exits with 1 if trainmark misses a goal against the faster of the two.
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
    # Our time over PyTorch's.
    goal: float
    settings: tuple[str, ...] = ()
    # Timed in a round of a probe.
    steps: int = 2


# The uneven lengths are octiles: of examples made from a sample of Wikipedia, and of LibriSpeech's dev-clean.
WORKS = {
    **{f"mini-{name}": Work(0.4) for name in ("bert", "dlrm", "llama31_8b", "rnnt", "unet3d")},
    "probe-bert": Work(0.7),
    "probe-dlrm": Work(0.8, steps=15),
    "probe-llama31_8b": Work(0.85),
    "probe-rnnt": Work(0.7),
    "probe-unet3d": Work(0.5),
    "uneven-bert": Work(
        0.5,
        (
            "layers=8",
            "batch_size=8",
            "micro_batch_size=8",
            "generated_lengths=[52,148,345,512,512,512,512,512]",
        ),
        steps=1,
    ),
    "uneven-rnnt": Work(0.5, ("generated_lengths=[82,107,139,168,211,261,322,434]",)),
}


def output(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def mini_run(program: str, options: list[str], cache: str) -> tuple[Report, list[str]]:
    """Our run to the target, and the options that give PyTorch as many updates and evaluations."""
    log = output(program, "run", *options, "--seed=1", TRAINMARK_CACHE=cache)
    records = [json.loads(line[9:]) for line in log.splitlines() if line.startswith(":::MLLOG")]
    last = {record["key"]: record["value"] for record in records}
    seconds = sum(last["trainmark_seconds"].values())
    steps = round(last["throughput"] * seconds / last["global_batch_size"])
    evaluations = sum(record["key"] == "eval_accuracy" for record in records)
    like = [
        f"--like={next(Path(cache).glob(f'{options[0]}-*'))}",
        f"--steps={steps}",
        f"--evaluations={evaluations}",
    ]
    return {"run_seconds": seconds, "peak_memory_bytes": last["peak_memory_bytes"]}, like


def one_round(program: str, name: str, threads: int, cache: str) -> list[Report]:
    """Ours, eager and compiled."""
    kind, benchmark = name.split("-")
    options = [
        benchmark,
        f"--threads={threads}",
        *(f"--set={setting}" for setting in WORKS[name].settings),
    ]
    if kind == "mini":
        own, more = mini_run(program, options, cache)
    else:
        more = [f"--steps={WORKS[name].steps}"]
        own = json.loads(output(program, "probe", *options, *more, "--json"))
    peer = [sys.executable, str(ROOT / "scripts/torch_probe.py"), *options, *more]
    return [own, json.loads(output(*peer)), json.loads(output(*peer, "--compile"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}; all by default"
    )
    parser.add_argument("--threads", type=int, action="append", help="one and all by default")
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
    programs, missed = arguments.programs.resolve(), []
    print(
        "| Work | Threads | Seconds: ours, eager, compiled | Ratio | Goal | GB: ours, PyTorch | Of the FMA peak: ours, PyTorch |"
    )
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as cache:
        for name in arguments.works or WORKS:
            for threads in arguments.threads or sorted({1, len(os.sched_getaffinity(0))}):
                peak = 1e9 * float(
                    output(programs / "examples/fma_peak", RAYON_NUM_THREADS=str(threads))
                )
                rounds = [
                    one_round(str(programs / "trainmark"), name, threads, cache)
                    for _ in range(arguments.rounds)
                ]
                key = "run_seconds" if name.startswith("mini") else "step_seconds"
                seconds = [
                    statistics.median(reports[who][key] for reports in rounds) for who in range(3)
                ]
                pair = (0, 1 if seconds[1] < seconds[2] else 2)
                ratio, goal = seconds[0] / seconds[pair[1]], WORKS[name].goal
                shares = (
                    f"{rounds[0][1]['operations_per_step'] / seconds[who] / peak:.0%}"
                    for who in pair
                )
                cells = [
                    name,
                    str(threads),
                    ", ".join(f"{value:.3g}" for value in seconds),
                    f"{ratio:.2f}",
                    f"{goal}{', missed' * (ratio > goal)}",
                    ", ".join(f"{rounds[0][who]['peak_memory_bytes'] / 1e9:.2f}" for who in pair),
                    ", ".join(shares) if key == "step_seconds" else "",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)
                missed += [name] * (ratio > goal)
    print(
        f"\nPyTorch {rounds[0][1]['version']}; FMA peak {peak / 1e9:.0f} GFLOP/s on {threads} threads."
    )
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
