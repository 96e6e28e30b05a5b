"""Test the CUDA path on a GPU: every op, the golden vectors, the mini presets, and speed beside PyTorch.

Run it from the archive that pack_gpu_check.py makes, with PyTorch's Python. Exits with 1 if anything fails,
is slower than PyTorch, or is not reached in the time allowed. Each command's whole output is kept in --logs.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TRAINMARK = ROOT / "bin/trainmark"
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
# With these, a fault is reported by the call that made it, and the libraries say why they refuse.
DEBUGGING = {"CUDA_LAUNCH_BLOCKING": "1", "CUDNN_LOGLEVEL_DBG": "2", "CUBLASLT_LOG_LEVEL": "1"}
ALL_PLAIN = {"TRAINMARK_GPU_PLAIN": "attention,interaction"}
# Each has a context of its own on the GPU, which takes about half a gigabyte.
MAX_PROCESSES = 16

Command = Sequence[str | Path]


class Failed(Exception):
    """A check has failed, for the reason given."""


def library_path() -> str:
    """pip keeps NVIDIA's libraries where only PyTorch looks. A toolkit is the last resort."""
    of_pip = [str(folder) for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), *(of_pip or ["/usr/local/cuda/lib64"])]
    return ":".join(filter(None, folders))


@dataclass
class Check:
    """One check's share of the time, and its log."""

    name: str
    deadline: float
    log: Path

    def run(self, command: Command, **variables: str) -> str:
        """Returns the command's standard output."""
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise Failed("out of time")
        with subprocess.Popen(
            command,
            env=os.environ | variables | {"LD_LIBRARY_PATH": library_path()},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=seconds)
                problem = f"exit status {process.returncode}"
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                output, errors = process.communicate()
                problem = "out of time"
        with self.log.open("a") as log:
            log.write(f"$ {shlex.join(map(str, command))} {variables}\n{output}{errors}\n")
        if process.returncode:
            raise Failed(f"{problem}\n{output[-600:]}{errors[-600:]}")
        return output

    def say(self, text: str) -> None:
        print(f"{self.name}: {text}", flush=True)


def versions(check: Check) -> str:
    """The libraries that trainmark loads, as its log names them."""
    try:
        check.run([TRAINMARK, "run", "unet3d", *IN_BF16, "--max-steps=0"])
    except Failed:
        # A run that is stopped has exit status 1, so its log decides.
        if '"trainmark_gpu_libraries"' not in check.log.read_text():
            raise
    records = last_records(check.log.read_text())
    warnings = re.findall(r"^warning: .*", check.log.read_text(), re.MULTILINE)
    names = [records[key]["value"] for key in ("trainmark_gpu", "trainmark_gpu_libraries")]
    if any("wrong numbers" in warning or "stands in" in warning for warning in warnings):
        raise Failed("\n".join(names + warnings))
    return "; ".join(names)


def last_records(log: str) -> dict[str, Any]:
    records = (json.loads(line[9:]) for line in log.splitlines() if line.startswith(":::MLLOG"))
    return {record["key"]: record for record in records}


def tests(program: str, precision: str, part: str, check: Check) -> str:
    """Runs the tests together, and after a failure each in a process of its own.

    They share a context, so one illegal address fails them all. But each process takes seconds to
    compile the kernels.
    """
    binary = ROOT / "bin" / program
    try:
        output = check.run([binary, part], TRAINMARK_TEST_CUDA=precision)
    except Failed as together:
        check.say(f"failed together, so each is run alone: {together}")
        raise Failed(
            f"alone, these fail: {failing_alone(binary, precision, part, check)}"
        ) from None
    if not (passed := re.search(r"[1-9]\d* passed", output)):
        raise Failed("no test ran")
    return passed[0]


def failing_alone(binary: Path, precision: str, part: str, check: Check) -> list[str]:
    names = re.findall(r"^(\S+): test$", check.run([binary, part, "--list"]), re.MULTILINE)

    def fault_of(name: str) -> str | None:
        try:
            check.run([binary, "--exact", name], TRAINMARK_TEST_CUDA=precision, **DEBUGGING)
        except Failed as failure:
            return f"{name} ({str(failure).splitlines()[0]})"
        return None

    with ThreadPoolExecutor(min(MAX_PROCESSES, os.cpu_count() or 1)) as pool:
        return [fault for fault in pool.map(fault_of, names) if fault]


def train(benchmark: str, precision: str, seed: int, check: Check) -> str:
    options = ["--device=cuda", f"--precision={precision}", f"--seed={seed}"]
    last = last_records(check.run([TRAINMARK, "run", benchmark, *options]))
    seconds = (last["run_stop"]["time_ms"] - last["run_start"]["time_ms"]) / 1000
    return f"seed {seed} reached {last['eval_accuracy']['value']:.4f} in {seconds:.1f} s"


def mini(benchmark: str, check: Check) -> str:
    """A seed in twenty may miss the target, so a second gets its turn. Then f32 tells rounding from a fault."""
    for seed in (1, 2):
        try:
            return train(benchmark, "bf16", seed, check)
        except Failed as failure:
            check.say(f"seed {seed} failed in bf16: {failure}")
    raise Failed(f"it fails in bf16, but in f32 {train(benchmark, 'f32', 1, check)}")


def shape_options(benchmark: str, steps: int = 15) -> list[str]:
    settings = [f"--set={setting}" for setting in SHAPES[benchmark]]
    return [benchmark, *IN_BF16, f"--steps={steps}", *settings]


def time_and_memory(report: dict[str, Any]) -> str:
    gigabytes = report["peak_gpu_memory_bytes"] / 1e9
    return f"{1000 * report['step_seconds']:.1f} ms and {gigabytes:.1f} GB"


def speed(benchmark: str, check: Check) -> str:
    """Both sides have their input on the GPU when an update begins."""
    options = shape_options(benchmark)
    own = json.loads(check.run([TRAINMARK, "probe", *options, "--json"]))
    check.say(f"{own['kernels']}: {time_and_memory(own)}")
    peer = json.loads(check.run([sys.executable, ROOT / "scripts/torch_probe.py", *options]))
    ratio = own["step_seconds"] / peer["step_seconds"]
    summary = f"PyTorch {peer['version']}: {time_and_memory(peer)}; ratio {ratio:.2f}"
    if ratio > 1:
        raise Failed(f"slower. {summary}")
    return summary


def plain_speed(benchmark: str, check: Check) -> str:
    command: Command = [TRAINMARK, "probe", *shape_options(benchmark), "--json"]
    return (
        f"without the fast kernels: {time_and_memory(json.loads(check.run(command, **ALL_PLAIN)))}"
    )


def nccl(check: Check) -> str:
    """One rank is enough to try NCCL's binary interface."""
    output = check.run([ROOT / "bin/forms", "nccl", "--ignored"], TRAINMARK_TEST_CUDA="f32")
    if "1 passed" not in output:
        raise Failed("no test ran")
    return "every collective works on one rank"


def find_tool(name: str) -> str | None:
    return shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin")


def sanitise(tool: str, check: Check) -> str:
    if not (sanitiser := find_tool("compute-sanitizer")):
        return "NOT RUN: compute-sanitizer is not installed"
    command: Command = [sanitiser, f"--tool={tool}", "--error-exitcode=1", ROOT / "bin/forms"]
    check.run([*command, "fast_paths", "--test-threads=1"], TRAINMARK_TEST_CUDA="bf16")
    return "no error"


def kernel_times(benchmark: str, check: Check) -> str:
    if not (profiler := find_tool("ncu")):
        return "NOT RUN: ncu is not installed"
    options = [
        "--metrics=gpu__time_duration.sum",
        "--print-summary=per-kernel",
        # By default it locks the clocks of the GPU, which others may be using.
        "--clock-control=none",
    ]
    check.run([profiler, *options, TRAINMARK, "probe", *shape_options(benchmark, steps=1)])
    return f"see {check.log}"


def all_checks() -> dict[str, Callable[[Check], str]]:
    """The most telling come first, as the time may run out."""
    checks: dict[str, Callable[[Check], str]] = {"versions": versions}
    for precision in ("bf16", "f32", "tf32"):
        checks[f"ops {precision}"] = partial(tests, "forms", precision, "")
    checks["nccl"] = nccl
    for name in SHAPES:
        checks[f"speed {name}"] = partial(speed, name)
    for name in SHAPES:
        program = f"trainmark_{CRATES.get(name, name)}"
        checks[f"golden {name}"] = partial(tests, program, "f32", "golden")
        checks[f"mini {name}"] = partial(mini, name)
    return checks


def extra_checks() -> dict[str, Callable[[Check], str]]:
    """These run only if they are named, or with --all."""
    checks: dict[str, Callable[[Check], str]] = {}
    for name in ("bert", "dlrm", "llama31_8b"):
        checks[f"plain {name}"] = partial(plain_speed, name)
    for tool in ("memcheck", "initcheck", "racecheck"):
        checks[tool] = partial(sanitise, tool)
    for name in SHAPES:
        checks[f"kernels {name}"] = partial(kernel_times, name)
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the checks to run, such as 'ops f32'")
    parser.add_argument("--all", action="store_true", help="also those for finding out why")
    parser.add_argument("--seconds", type=float, default=570, help="for all checks")
    parser.add_argument("--check-seconds", type=float, default=90, help="for one check")
    parser.add_argument("--logs", type=Path, default=Path("gpu-check-logs"), metavar="DIR")
    arguments = parser.parse_args()
    checks = all_checks() | extra_checks()
    if unknown := set(arguments.only) - set(checks):
        parser.error(f"there is no check {unknown.pop()!r}; there are {', '.join(checks)}")
    logs = arguments.logs / time.strftime("%Y%m%d-%H%M%S")
    logs.mkdir(parents=True, exist_ok=True)

    deadline = time.monotonic() + arguments.seconds
    failures = []
    for name in arguments.only or (checks if arguments.all else all_checks()):
        own_deadline = min(deadline, time.monotonic() + arguments.check_seconds)
        check = Check(name, own_deadline, logs / f"{name.replace(' ', '-')}.log")
        check.log.touch()
        try:
            check.say(checks[name](check))
        except Exception as failure:  # noqa: BLE001 - the other checks must still run
            check.say(f"FAILED: {failure if isinstance(failure, Failed) else repr(failure)}")
            failures.append(name)
    print(f"Mini and probe figures are not MLPerf results. The logs are in {logs}.")
    sys.exit(f"failed: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
