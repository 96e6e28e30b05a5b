"""The command line that the derive_*_mini.py scripts share."""

import argparse
import gzip
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def write_or_check(
    crate: str, derive: Callable[[Path], dict[str, bytes]], description: str | None
) -> None:
    """`derive` gives the contents of each file. Those named *.gz are compressed here."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("source", type=Path)
    parser.add_argument("--check", action="store_true", help="compare with the committed files")
    arguments = parser.parse_args()
    for name, data in derive(arguments.source).items():
        path, is_packed = ROOT / crate / "data" / name, name.endswith(".gz")
        if not arguments.check:
            path.write_bytes(gzip.compress(data, mtime=0) if is_packed else data)
        elif (gzip.decompress(path.read_bytes()) if is_packed else path.read_bytes()) != data:
            sys.exit(f"{path} differs from what {arguments.source} gives")
