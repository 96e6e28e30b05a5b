"""Pack what a machine with a GPU, CUDA 12 or 13, and PyTorch needs to test the CUDA path. It needs no Rust there.

There: python3 -m tarfile -e gpu-check.tar.xz && python3 gpu-check/scripts/gpu_check.py
"""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIMIT_BYTES = 30_000_000
TESTS = [
    "forms",
    "trainmark_bert",
    "trainmark_dlrm",
    "trainmark_llama",
    "trainmark_rnnt",
    "trainmark_unet3d",
]


def build() -> dict[str, str]:
    """The program and the tests, by name."""
    command = ["cargo", "test", "--release", "--workspace", "--no-run", "--message-format=json"]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return {
        message["target"]["name"]: message["executable"]
        for message in messages
        if message.get("executable")
        and message["target"]["name"] in (TESTS if message["profile"]["test"] else ["trainmark"])
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "target/gpu-check.tar.xz")
    out = parser.parse_args().out
    scripts = ["gpu_check.py", "torch_probe.py", "torch_models/*.py"]
    patterns = [
        *(f"scripts/{name}" for name in scripts),
        "benchmarks/*/presets/*.toml",
        "benchmarks/*/data/NOTICE",
        "LICENSE",
    ]
    # At this preset xz looks back 32 MB, and so finds the code that the programs share.
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(out, "w:xz", preset=8) as archive:
        for name, path in build().items():
            subprocess.run(["strip", shutil.copy(path, f"{scratch}/{name}")], check=True)
            archive.add(f"{scratch}/{name}", f"gpu-check/bin/{name}")
        for file in (file for pattern in patterns for file in sorted(ROOT.glob(pattern))):
            archive.add(file, f"gpu-check/{file.relative_to(ROOT)}")
    print(f"{out}: {out.stat().st_size / 1e6:.1f} MB")
    if out.stat().st_size > LIMIT_BYTES:
        sys.exit(f"that is over the limit of {LIMIT_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
