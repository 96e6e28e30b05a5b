"""Make small specimens of everything that users store, with a released trainmark.

    scripts/freeze_release.py PATH/TO/trainmark tests/released/VERSION

tests/cli/released.rs opens each specimen with the current code. The inputs are synthetic.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import time
import wave
from pathlib import Path

import nibabel
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
# RNN-T's manifests hold absolute paths, so the specimens are made in a place that the test knows.
WORK = Path("/tmp/trainmark-specimens")
WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]

# Changes to each mini preset that make its weights a few kilobytes.
TINY_MODELS = {
    "bert": "width=8 heads=2 feed_forward=8 vocabulary=16 positions=16 batch_size=4 "
    "checkpoint=none",
    "dlrm": "embedding_width=2 bottom_mlp=4 top_mlp=4 batch_size=4",
    "rnnt": "encoder_width=4 prediction_width=4 joint_width=4 classes=21 batch_size=2",
    "unet3d": "widths=2,4 patch=8,8,8",
}
PREPARE_OPTIONS = {
    "bert": "--sequence-length 16",
    "dlrm": "",
    "rnnt": "--word-pieces 20",
    "unet3d": "",
}
JSON_COMMANDS = {
    "check": "check campaign-finished package --json",
    "summarize": "summarize campaign-finished package --json",
    "compare": "compare campaign-finished package --json",
    "rcp-show": "rcp show dlrm --batch 256 --ruleset mini-1 --custom-rcps rcps.json --json",
    "probe": "probe dlrm --preset mini --steps 1 --json",
}


class Release:
    """A released binary, run in the work folder."""

    def __init__(self, program: Path) -> None:
        self.program = program.resolve()
        self.environment = os.environ | {"USER": "user"}

    def start(self, arguments: str) -> subprocess.Popen[str]:
        command = [str(self.program), *arguments.split()]
        return subprocess.Popen(
            command, cwd=WORK, env=self.environment, stdout=subprocess.PIPE, text=True
        )

    def run(self, arguments: str, status: int = 0) -> str:
        process = self.start(arguments)
        output, _ = process.communicate()
        if process.returncode != status:
            raise SystemExit(f"`{arguments}` exited with {process.returncode}, not {status}")
        return output


def write(name: str, text: str) -> None:
    path = WORK / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def criteo_day(day: int) -> str:
    lines = []
    for number in range(12 * day, 12 * day + 12):
        counts = [str(number)] * 13
        hashes = [f"{number % 3:08x}"] * 26
        lines.append("\t".join([str(number % 2), *counts, *hashes]) + "\n")
    return "".join(lines)


def write_inputs() -> None:
    random = np.random.default_rng(0)

    def sentence() -> str:
        return " ".join(random.choice(WORDS, 4))

    for day in range(3):
        write(f"inputs/dlrm/day_{day}", criteo_day(day))

    articles = ["\n".join(sentence() for _ in range(3)) for _ in range(20)]
    write("inputs/bert/articles.txt", "\n\n".join(articles) + "\n")
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    write("inputs/bert/vocab.txt", "\n".join([*special, *WORDS, "zero"]) + "\n")

    chapter = "inputs/rnnt/train-tones/1/1"
    transcripts = [f"1-1-{number:04} {sentence().upper()}\n" for number in range(10)]
    write(f"{chapter}/1-1.trans.txt", "".join(transcripts))
    for number in range(10):
        tone = 8000 * np.sin(np.arange(2400) * 0.05 * (number + 1))
        with wave.open(str(WORK / chapter / f"1-1-{number:04}.wav"), "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes(tone.astype("<i2").tobytes())

    for case in range(5):
        image = random.integers(0, 100, (8, 8, 8)).astype(np.int16)
        for folder, volume in [("images", image), ("labels", (image > 50).astype(np.uint8))]:
            path = WORK / "inputs/unet3d" / folder / f"case_{case}.nii.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), path)  # type: ignore[no-untyped-call]


def freeze_benchmark(release: Release, benchmark: str) -> None:
    """Prepared data, a configuration, weights, and the logs of a whole and of an aborted run."""
    data = f"prepared/{benchmark}"
    inputs = "inputs/bert/articles.txt" if benchmark == "bert" else f"inputs/{benchmark}"
    release.run(f"data prepare {benchmark} {inputs} --out {data} {PREPARE_OPTIONS[benchmark]}")
    write(f"verified/{benchmark}.txt", release.run(f"data verify {benchmark} {data}"))

    changes = " ".join(f"--set {change}" for change in TINY_MODELS[benchmark].split())
    settings = release.run(f"run {benchmark} --data {data} {changes} --dry-run")
    config = f"configs/{benchmark}.toml"
    write(config, f"version = 1\n{settings}")

    outputs = f"--log logs/{benchmark}-aborted.txt --save weights/{benchmark}.safetensors"
    short_run = f"run {benchmark} --data {data} --config {config} --max-steps 1 --seed 1"
    release.run(f"{short_run} {outputs}", status=1)
    release.run(f"run {benchmark} --seed 1 --log logs/{benchmark}.txt")


def freeze_unfinished_preparation(release: Release) -> None:
    """A bad line in the second day stops the preparation after its first checkpoint."""
    write("inputs/dlrm/day_1", "x" + criteo_day(1)[1:])
    release.run("data prepare dlrm inputs/dlrm --out prepared/dlrm-unfinished", status=2)
    write("inputs/dlrm/day_1", criteo_day(1))


def freeze_campaigns(release: Release) -> None:
    release.run("trials dlrm --seed 1 --threads 2 --out campaign-finished")
    release.run("trials dlrm --seed 11 --threads 2 --out packaged-runs")
    description = json.loads(release.run("system --org Example --name box"))
    write("json/system.json", json.dumps(description, indent=2) + "\n")
    release.run("package packaged-runs --org Example --system box --out package")
    shutil.rmtree(WORK / "packaged-runs")
    # It is a copy of trainmark's own source or a note about it, and no format.
    shutil.rmtree(WORK / "package/Example/benchmarks/dlrm/implementations/trainmark", True)

    campaign = release.start("trials dlrm --seed 1 --threads 2 --out campaign-unfinished")
    third_log = WORK / "campaign-unfinished/attempts/attempt_2_run_2.log"
    while not (third_log.exists() and "eval_accuracy" in third_log.read_text()):
        time.sleep(0.01)
    campaign.send_signal(signal.SIGKILL)
    campaign.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the released binary")
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    release = Release(arguments.program)

    WORK.mkdir()
    for folder in ["logs", "weights"]:
        (WORK / folder).mkdir()
    write_inputs()
    for benchmark in TINY_MODELS:
        freeze_benchmark(release, benchmark)
    freeze_unfinished_preparation(release)
    closed_run = "run dlrm --preset reference --data prepared/dlrm --seed 1"
    release.run(f"{closed_run} --log logs/dlrm-reference.txt", status=1)
    freeze_campaigns(release)
    write("rcps.json", release.run(f"rcp build {ROOT}/logs/dlrm/batch-256"))
    for name, command in JSON_COMMANDS.items():
        write(f"json/{name}.json", release.run(command))
    write("json/check-logs.json", release.run(f"check {all_logs()} --json", status=1))
    shutil.move(WORK, arguments.out)


def all_logs() -> str:
    return " ".join(f"logs/{path.name}" for path in sorted((WORK / "logs").iterdir()))


if __name__ == "__main__":
    main()
