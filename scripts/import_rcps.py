"""Rewrite rcp/official.json from the installed release of mlperf-logging.

    pip install mlperf-logging==VERSION && python scripts/import_rcps.py

With --check, only say whether the committed file is up to date.
"""

import argparse
import json
import sys
from importlib.metadata import distribution
from pathlib import Path

TARGET = Path(__file__).resolve().parent.parent / "rcp" / "official.json"


def render() -> str:
    release = distribution("mlperf-logging")
    root = Path(str(release.locate_file("mlperf_logging/rcp_checker")))
    lines = []
    for path in sorted(root.glob("*_*/rcps_*.json")):
        usage, version = path.parent.name.split("_")
        for point in json.loads(path.read_text()).values():
            entry = {
                "ruleset": version if usage == "training" else f"{usage}-{version}",
                "benchmark": path.stem.removeprefix("rcps_"),
                "batch_size": point["BS"],
                "values": point.get("samples to converge") or point["Epochs to converge"],
            }
            lines.append(json.dumps(entry, separators=(",", ":")))
    source = f"mlperf-logging {release.version}, MLCommons, Apache-2.0"
    points = ",\n".join(lines)
    return f'{{"version":1,"source":"{source}","points":[\n{points}\n]}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        TARGET.write_text(render())
    elif TARGET.read_text() != render():
        sys.exit(f"{TARGET} differs from the installed release")


if __name__ == "__main__":
    main()
