"""Remake a mini preset's RCPs: the seeded runs in logs/, and from them the file in rcp/mini/.

Each batch size gets twice the runs that a score needs. Rebuild trainmark afterwards, since it embeds the file.
"""

import argparse
import gzip
import itertools
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Clear of the small seeds that people type, so that their runs are independent of these.
FIRST_SEED = 1000
RUNS = {"bert": 20, "dlrm": 10, "llama31_8b": 20, "rnnt": 20, "unet3d": 80}
# The preset's own batch size, and another with its schedule adapted.
POINTS: dict[str, dict[int, list[str]]] = {
    "bert": {32: [], 64: ["micro_batch_size=64", "learning_rate=0.01", "training_steps=600"]},
    "dlrm": {
        256: [],
        512: ["learning_rate=2", "warmup_steps=115", "decay_start_step=1150", "decay_steps=1152"],
    },
    "llama31_8b": {32: [], 64: ["learning_rate=0.01", "warmup_steps=200", "decay_end_step=480"]},
    "rnnt": {8: [], 16: ["learning_rate=0.014"]},
    "unet3d": {2: [], 3: ["first_eval_samples=30", "eval_every_samples=30", "max_samples=2250"]},
}


def make_point(trainmark: str, benchmark: str, batch: int, folder: Path, jobs: int) -> None:
    """Seeds are taken in order until enough have converged. The logs of the others are kept too."""
    settings = [f"--set={text}" for text in [f"batch_size={batch}", *POINTS[benchmark][batch]]]

    def converges(index: int) -> bool:
        command = [trainmark, "run", benchmark, f"--seed={FIRST_SEED + index}", "--threads=1"]
        done = subprocess.run([*command, *settings], capture_output=True, check=False)
        if done.returncode not in (0, 1) or index > 2 * RUNS[benchmark]:
            raise SystemExit(f"{benchmark} does not converge: {done.stderr.decode()}")
        # The RESULT line names the user.
        records = (line for line in done.stdout.splitlines(True) if line.startswith(b":::MLLOG"))
        (folder / f"run_{index}.txt.gz").write_bytes(gzip.compress(b"".join(records), mtime=0))
        return done.returncode == 0

    folder.mkdir(parents=True)
    indices, lacking = itertools.count(), RUNS[benchmark]
    with ThreadPoolExecutor(jobs) as pool:
        while lacking:
            lacking -= sum(pool.map(converges, itertools.islice(indices, lacking)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=POINTS)
    parser.add_argument("--trainmark", default=str(ROOT / "target/release/trainmark"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once")
    arguments = parser.parse_args()
    for benchmark in arguments.benchmarks:
        with tempfile.TemporaryDirectory() as staging:
            for batch in POINTS[benchmark]:
                folder = Path(staging) / f"batch-{batch}"
                make_point(arguments.trainmark, benchmark, batch, folder, arguments.jobs)
            points = subprocess.check_output([arguments.trainmark, "rcp", "build", staging])
            shutil.rmtree(ROOT / "logs" / benchmark, ignore_errors=True)
            shutil.copytree(staging, ROOT / "logs" / benchmark)
            (ROOT / "rcp/mini" / f"{benchmark}.json").write_bytes(points)


if __name__ == "__main__":
    main()
