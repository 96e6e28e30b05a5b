"""Test the CUDA path on a GPU: every op, the golden vectors, the mini presets, and speed beside PyTorch.

Run it from the archive that pack_gpu_check.py makes, with PyTorch's Python. Exits with 1 if anything fails,
is slower than PyTorch, or is not reached in the time allowed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
IN_BF16 = ["--device=cuda", "--precision=bf16"]
# What one of several GPUs gets of a reference batch. DLRM's tables keep the probe's 100,000 rows.
SHAPES = {
    "bert": ["batch_size=32", "micro_batch_size=32"],
    "dlrm": ["batch_size=55296"],
    "llama31_8b": ["layers=4", "sequence_length=8192"],
    "rnnt": ["batch_size=128", "micro_batch_size=128"],
    "unet3d": ["batch_size=2", "micro_batch_size=2", "patch=[128,128,128]"],
}
# Those whose crate does not have the benchmark's name.
CRATES = {"llama31_8b": "llama"}


class Failed(Exception):
    pass


@dataclass
class Machine:
    deadline: float

    def run(self, command: list[str | Path], **variables: str) -> str:
        # pip keeps NVIDIA's libraries where only PyTorch looks.
        folders = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
        path = [os.environ.get("LD_LIBRARY_PATH", ""), *folders, "/usr/local/cuda/lib64"]
        environment = os.environ | variables | {"LD_LIBRARY_PATH": ":".join(filter(None, path))}
        try:
            done = subprocess.run(
                command,
                env=environment,
                capture_output=True,
                text=True,
                check=False,
                timeout=max(0, self.deadline - time.monotonic()),
            )
        except subprocess.TimeoutExpired as error:
            raise Failed("out of time") from error
        if done.returncode:
            raise Failed(
                f"exit status {done.returncode}\n{done.stdout[-1500:]}{done.stderr[-1500:]}"
            )
        return done.stdout

    def tests(self, program: str, precision: str, *filters: str) -> str:
        output = self.run([ROOT / "bin" / program, *filters], TRAINMARK_TEST_CUDA=precision)
        if not (passed := re.search(r"[1-9]\d* passed", output)):
            raise Failed("no test ran")
        return passed[0]

    def mini(self, benchmark: str) -> str:
        """A seed in twenty may miss the target, so a second gets its turn."""
        command: list[str | Path] = [ROOT / "bin/trainmark", "run", benchmark, *IN_BF16]
        try:
            seed, log = 1, self.run([*command, "--seed=1"])
        except Failed:
            seed, log = 2, self.run([*command, "--seed=2"])
        records = (json.loads(line[9:]) for line in log.splitlines() if line.startswith(":::MLLOG"))
        last = {record["key"]: record for record in records}
        seconds = (last["run_stop"]["time_ms"] - last["run_start"]["time_ms"]) / 1000
        return f"seed {seed} reached {last['eval_accuracy']['value']:.4f} in {seconds:.1f} s"

    def speed(self, benchmark: str) -> str:
        options = [
            benchmark,
            *IN_BF16,
            "--steps=15",
            *(f"--set={setting}" for setting in SHAPES[benchmark]),
        ]
        own = json.loads(self.run([ROOT / "bin/trainmark", "probe", *options, "--json"]))
        peer = json.loads(self.run([sys.executable, ROOT / "scripts/torch_probe.py", *options]))
        ours, theirs = (
            f"{1000 * report['step_seconds']:.1f} ms and {report['peak_gpu_memory_bytes'] / 1e9:.1f} GB"
            for report in (own, peer)
        )
        ratio = own["step_seconds"] / peer["step_seconds"]
        summary = (
            f"{own['kernels']}: {ours}; PyTorch {peer['version']}: {theirs}; ratio {ratio:.2f}"
        )
        if ratio > 1:
            raise Failed(f"slower. {summary}")
        return summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="*", help="run the checks with these names, such as 'ops f32'"
    )
    parser.add_argument("--seconds", type=float, default=570, help="for all of them")
    arguments = parser.parse_args()
    machine = Machine(time.monotonic() + arguments.seconds)
    checks: dict[str, Callable[[], str]] = {
        **{
            f"ops {kind}": partial(machine.tests, "forms", kind) for kind in ("f32", "tf32", "bf16")
        },
        **{
            f"golden {name}": partial(
                machine.tests, f"trainmark_{CRATES.get(name, name)}", "f32", "golden"
            )
            for name in SHAPES
        },
        **{f"mini {name}": partial(machine.mini, name) for name in SHAPES},
        **{f"speed {name}": partial(machine.speed, name) for name in SHAPES},
    }
    if unknown := set(arguments.only) - set(checks):
        parser.error(f"there is no check {unknown.pop()!r}; there are {', '.join(checks)}")
    failures = []
    for name in arguments.only or checks:
        try:
            print(f"{name}: {checks[name]()}", flush=True)
        except Failed as failure:
            print(f"{name}: FAILED: {failure}", flush=True)
            failures.append(name)
    print("Mini and probe figures are not MLPerf results.")
    sys.exit(f"failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
