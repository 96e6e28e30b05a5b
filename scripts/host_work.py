"""Measure what the host does for a GPU at reference shapes, on the emulator's counting driver.

That driver does no work, so these are the host's own times: a real driver adds a few microseconds
to each call. Exits with 1 if a count is over its budget. Times depend on the machine, and are only reported.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
# The updates at the start that are not counted, since their batches were loaded ahead.
SKIPPED = 10
SPEECH_COPIES = 40
# Criteo's tables, with the large ones cut to 100,000 rows as in the probe.
TABLE_ROWS = [
    100_000,
    39_043,
    17_289,
    7420,
    20_263,
    3,
    7120,
    1543,
    63,
    100_000,
    100_000,
    100_000,
    10,
]
TABLE_ROWS += [2208, 11_938, 155, 4, 976, 14, 100_000, 100_000, 100_000, 100_000, 12_972, 108, 36]
ON_CLICKS = f"epochs=99 eval_every_epochs=99 table_rows={str(TABLE_ROWS).replace(' ', '')}"


@dataclass
class Job:
    """A run in which each launch of the marker kernel ends one update or window."""

    name: str
    benchmark: str
    marker: str
    settings: str
    steps: int = 30
    has_data: bool = False
    ranks: int = 1
    # What the loader makes for one update, if its speed is of interest.
    loaded: tuple[int, str] | None = None
    budgets: dict[str, float] = field(default_factory=dict)


def budgets(launches: int, products: int, megabytes: float, waits: int = 2) -> dict[str, float]:
    """No update may search for an algorithm. A probe waits for each loss, and for the update's end.

    Loaders upload at their own pace, so the budget for bytes leaves room for the batches ahead.
    """
    counts = {"launches": launches, "products": products, "uploaded_bytes": 1e6 * megabytes}
    return counts | {"searches": 0, "waits": waits}


JOBS = [
    Job(
        "BERT update",
        "bert",
        "adam_update",
        "batch_size=32 micro_batch_size=32",
        14,
        budgets=budgets(620, 400, 0.5, waits=3),
    ),
    Job(
        "Llama update",
        "llama31_8b",
        "adam_update",
        "layers=2 sequence_length=8192",
        14,
        budgets=budgets(100, 70, 0.5, waits=9),
    ),
    Job("DLRM update", "dlrm", "binary_loss", "batch_size=55296", budgets=budgets(45, 25, 12)),
    Job(
        "RNN-T update",
        "rnnt",
        "adam_update",
        "batch_size=128 micro_batch_size=128",
        budgets=budgets(1700, 1620, 35),
    ),
    Job(
        "U-Net update",
        "unet3d",
        "nesterov_update",
        "batch_size=2 micro_batch_size=2 patch=[128,128,128]",
        budgets=budgets(200, 20, 30),
    ),
    Job(
        "U-Net window",
        "unet3d",
        "blend_window",
        "warmup_epochs=0 first_eval_samples=2 max_samples=2",
        has_data=True,
        # A window of 4 MB must not be uploaded, but a training batch may be during the evaluation.
        budgets=budgets(110, 6, 1, waits=0),
    ),
    Job(
        "U-Net loader",
        "unet3d",
        "nesterov_update",
        "batch_size=2",
        110,
        has_data=True,
        loaded=(2, "patches"),
    ),
    Job(
        "DLRM loader",
        "dlrm",
        "binary_loss",
        ON_CLICKS,
        300,
        has_data=True,
        loaded=(55_296, "samples"),
    ),
    Job("DLRM, 8 ranks", "dlrm", "binary_loss", ON_CLICKS, 60, has_data=True, ranks=8),
    Job(
        "RNN-T loader",
        "rnnt",
        "adam_update",
        "batch_size=32 micro_batch_size=32 buckets=1 classes=128 max_train_seconds=20",
        40,
        has_data=True,
        loaded=(32, "utterances"),
    ),
]


def write_scans(folder: Path) -> None:
    """Cases of about KiTS19's mean size, each with one organ and a tumour in it."""
    generator = np.random.default_rng(0)
    for name in ["train_0", "train_1", "train_2", "held_out"]:
        labels = np.zeros((1, 256, 320, 320), np.uint8)
        labels[:, 100:160, 100:160, 100:160] = 1
        labels[:, 120:140, 120:140, 120:140] = 2
        np.save(folder / f"{name}_x.npy", generator.standard_normal(labels.shape, np.float32))
        np.save(folder / f"{name}_y.npy", labels)
    (folder / "evaluation_cases.txt").write_text("held_out\n")


def write_clicks(folder: Path) -> None:
    """Records whose counts and rows follow Zipf's law, as real ones roughly do."""
    generator = np.random.default_rng(0)
    bounds = np.array([2] + [1000] * 13 + TABLE_ROWS)
    for name, samples in [("train", 20 * 55_296), ("test", 1000)]:
        records = (bounds + 1.0) ** generator.random((samples, len(bounds))) - 1
        np.minimum(records, bounds - 1).astype("<i4").tofile(folder / f"{name}_data.bin")


def prepare_speech(folder: Path, librispeech: Path, trainmark: Path) -> None:
    """Takes two speakers' FLAC files as they are, so many times that no epoch ends."""
    raw = folder / "raw"
    speakers = sorted(librispeech.glob("train-*/*"))[:2]
    for speaker in speakers:
        shutil.copytree(speaker, raw / "train-clean-100" / speaker.name)
        for copy in range(SPEECH_COPIES):
            target = folder / "train-clean-100" / f"{copy}-{speaker.name}"
            shutil.copytree(raw / "train-clean-100" / speaker.name, target, copy_function=os.link)
    for target in (folder, raw):
        shutil.copytree(speakers[0], target / "dev-clean" / speakers[0].name)
    command: list[str | Path] = [
        trainmark,
        "data",
        "prepare",
        "rnnt",
        raw,
        "--out",
        folder / "prepared",
    ]
    subprocess.run([*command, "--word-pieces=127"], check=True, capture_output=True)
    for model in (folder / "prepared").rglob("*.model"):
        shutil.copy(model, folder)
    shutil.rmtree(raw)
    shutil.rmtree(folder / "prepared")


def count(job: Job, arguments: argparse.Namespace, data: Path) -> Any:
    """The driver's report, of one of the ranks."""
    if job.has_data:
        action = [
            "run",
            "--preset=reference",
            f"--data={data / job.benchmark}",
            f"--max-steps={job.steps}",
        ]
    else:
        action = ["probe", f"--steps={job.steps}"]
    command = [arguments.trainmark, *action, job.benchmark, "--device=cuda", "--precision=bf16"]
    command += [f"--set={setting}" for setting in job.settings.split()]
    if job.ranks > 1:
        launcher = [arguments.mpirun, "--oversubscribe", "--mca", "mpi_yield_when_idle", "1"]
        command = [*launcher, "-n", str(job.ranks), *command]
    machine = {"COUNT": job.marker, "SKIPPED": str(SKIPPED), "BYTES": "80e9", "GPUS": "8"}
    environment = os.environ | {f"EMULATOR_{name}": value for name, value in machine.items()}
    environment["LD_LIBRARY_PATH"] = str(arguments.emulator.resolve())
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    for line in done.stderr.splitlines():
        if line.startswith("counted: "):
            report = json.loads(line.removeprefix("counted: "))
            # Loaders upload in bursts, which a median would miss.
            report["median"]["uploaded_bytes"] = report["mean"]["uploaded_bytes"]
            return report
    sys.exit(f"{job.name} was not counted:\n{done.stderr}")


def describe(job: Job, report: Any) -> str:
    median = report["median"]
    text = (
        f"{job.name}: {median['launches']:.0f} launches, {median['products']:.0f} products, "
        f"{median['convolutions']:.0f} convolutions, {median['uploaded_bytes'] / 1e6:.1f} MB uploaded, "
        f"{median['waits']:.0f} waits; training thread {median['training_thread_ms']:.2f} ms"
    )
    if job.loaded:
        items, unit = job.loaded
        each_second = 1000 * items / report["mean"]["wall_ms"]
        each_core = 1000 * items / report["mean"]["process_ms"]
        text += f"; {each_second:,.0f} {unit} a second, {each_core:,.0f} for each busy core"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the jobs to run, such as 'DLRM loader'")
    parser.add_argument("--trainmark", type=Path, default=ROOT / "target/release/trainmark")
    parser.add_argument("--emulator", type=Path, default=ROOT / "target/emulator")
    parser.add_argument("--mpirun", type=Path, help="Open MPI's, for the job on 8 ranks")
    parser.add_argument("--librispeech", type=Path, metavar="DIR", help="for RNN-T's loader")
    parser.add_argument("--budgets", action="store_true", help="only the jobs that have budgets")
    arguments = parser.parse_args()
    if unknown := set(arguments.only) - {job.name for job in JOBS}:
        parser.error(f"there is no job {unknown.pop()!r}")
    jobs = [job for job in JOBS if job.name in arguments.only or not arguments.only]

    excesses = []
    with tempfile.TemporaryDirectory() as scratch:
        for job in jobs:
            if arguments.budgets and not job.budgets:
                continue
            needs_speech = job.has_data and job.benchmark == "rnnt"
            if (job.ranks > 1 and not arguments.mpirun) or (
                needs_speech and not arguments.librispeech
            ):
                print(f"{job.name}: NOT RUN, see --help")
                continue
            folder = Path(scratch, job.benchmark)
            if job.has_data and not folder.exists():
                folder.mkdir()
                if needs_speech:
                    prepare_speech(folder, arguments.librispeech, arguments.trainmark)
                else:
                    {"unet3d": write_scans, "dlrm": write_clicks}[job.benchmark](folder)
            report = count(job, arguments, Path(scratch))
            print(describe(job, report), flush=True)
            for name, budget in job.budgets.items():
                if (found := report["median"][name]) > budget:
                    excesses.append(f"{job.name}: {found:.0f} {name}, of {budget:.0f} allowed")
    sys.exit("\n".join(excesses) or 0)


if __name__ == "__main__":
    main()
