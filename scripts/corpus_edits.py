"""Make logs with one fault each from published ones, for build_corpus.py."""

import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import corpus_answers

MARKER = ":::MLLOG "
EDITS_OF_EACH_KIND = 10

Events = list[dict[str, Any]]


def read(log: Path) -> Events:
    lines = log.read_text(encoding="latin-1").splitlines()
    return [json.loads(line.rpartition(MARKER)[2]) for line in lines if MARKER in line]


def first(events: Events, key: str) -> dict[str, Any]:
    return next(event for event in events if event["key"] == key)


def drop_key(events: Events, rng: random.Random) -> None:
    key = rng.choice(sorted({event["key"] for event in events}))
    events[:] = [event for event in events if event["key"] != key]


def change_value(events: Events, rng: random.Random) -> None:
    key = rng.choice(sorted({event["key"] for event in events}))
    first(events, key)["value"] = rng.choice([None, "", "text", -1, 0, 0.5, [1]])


def repeat(events: Events, rng: random.Random) -> None:
    key = rng.choice(sorted({event["key"] for event in events}))
    events.append(first(events, key))


def aborted(events: Events, _: random.Random) -> None:
    first(events, "run_stop")["metadata"]["status"] = "aborted"


def stop_before_start_time(events: Events, _: random.Random) -> None:
    first(events, "run_stop")["time_ms"] = first(events, "run_start")["time_ms"] - 1000


def target_after_stop(events: Events, _: random.Random) -> None:
    first(events, "run_stop")["time_ms"] = first(events, "run_start")["time_ms"] + 1000


EDITS: list[Callable[[Events, random.Random], None]] = [
    drop_key,
    change_value,
    repeat,
    aborted,
    stop_before_start_time,
    target_after_stop,
]


def write(tree: Path, folder: Path, round_: str) -> corpus_answers.Entries:
    """Edits the smallest passing log of each set, and returns the official answers."""
    sources = []
    for runs in sorted(tree.glob("*/results/*/*")):
        smallest = min(runs.glob("result_*.txt"), key=lambda log: log.stat().st_size)
        if corpus_answers.of_log(smallest, round_) == "pass":
            sources.append(smallest)
    rng = random.Random(0)
    entries: corpus_answers.Entries = {}
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    for edit in EDITS * EDITS_OF_EACH_KIND:
        source = rng.choice(sources)
        events = read(source)
        edit(events, rng)
        name = f"logs/{len(entries):03}_{edit.__name__}.txt"
        (folder / name).write_text("".join(f"{MARKER}{json.dumps(event)}\n" for event in events))
        entries[name] = {
            "source": source.relative_to(tree).as_posix(),
            "mutation": edit.__name__,
            "verdict": corpus_answers.of_log(folder / name, round_),
            "verdict_werror": corpus_answers.of_log(folder / name, round_, werror=True),
        }
    return entries
