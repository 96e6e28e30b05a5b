"""Runs the command line that was installed with this package."""

import functools
import importlib.metadata
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

StrPath = str | os.PathLike[str]

# The command's exit statuses for "yes" and "no". Any other means that it has no answer.
ANSWERS = (0, 1)


class Error(Exception):
    """The command could not give an answer. The message names the file and the cause."""


@dataclass(frozen=True)
class Answer:
    is_yes: bool
    output: str
    remarks: str


@functools.cache
def find_program() -> Path:
    """The `trainmark` command of this installation, whether or not it is on the PATH."""
    for file in importlib.metadata.files("trainmark") or []:
        if file.name == "trainmark":
            return Path(file.locate()).resolve()
    raise Error("the trainmark command is missing from this installation; install it again")


def as_paths(paths: StrPath | Iterable[StrPath]) -> list[str]:
    """One path or several, as a list."""
    if isinstance(paths, (str, os.PathLike)):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def run(command: str, paths: Sequence[StrPath], options: Mapping[str, object]) -> Answer:
    """An option that is True is a flag, one that is a list is repeated, and None or False is left out."""
    words = [str(find_program()), command]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is True:
                words.append(flag)
            elif item is not None and item is not False:
                words.append(f"{flag}={os.fspath(item) if isinstance(item, os.PathLike) else item}")
    # After "--", a path that starts with a hyphen is still a path.
    words += ["--", *as_paths(paths)]
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"NO_COLOR": "1"},
        check=False,
    )
    if done.returncode not in ANSWERS:
        raise Error(done.stderr.strip() or f"trainmark ended with status {done.returncode}")
    return Answer(is_yes=done.returncode == 0, output=done.stdout, remarks=done.stderr.strip())
