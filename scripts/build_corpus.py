"""Build the corpus of published logs, with the official tools' answers, that the ignored tests use.

Run it with the Python of mlperf-logging, and name its output folder in TRAINMARK_SHARED. It fetches
only the logs and system descriptions, from fixed commits of MLCommons' result repositories, or
takes them from folders that you have already.
"""

import argparse
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import corpus_answers
import corpus_edits

REPOSITORY = "https://github.com/mlcommons/training_results_v{round}"
COMMITS = {
    "1.0": "50619b5df63f1d646715a82c1fb8c35f271e25fa",
    "1.1": "ebe92f81f7a69255a3b0a907595d8be623d75ec6",
    "2.0": "8437fbb78349aa3c3054aeccb1d47d2a315a80e7",
    "2.1": "158189d4cbfbee366c10da1f0f086c85d8f15b5f",
    "3.0": "63e326c400f5d8bb8c6070a9ab08332d4931152e",
    "3.1": "d06288b2bd675a9d88e0e6181f5bb5626b71ec19",
    "4.0": "6fe954378efe4a1a1bd665550b18ff8f26018def",
    "4.1": "b87b9e396f771345d4ef122ba33456304f15228d",
    "5.0": "0fdc28f013256aea84fa36fdaf1e0fa46094b18c",
    "5.1": "441d65f4445cd59687466533fd9f55399136e7a4",
}
# The edited logs are made from this round's.
EDITED_ROUND = "1.0"


def fetch(url: str, commit: str, organisations: list[str], folder: Path) -> None:
    """A partial, sparse clone: the repositories also hold gigabytes of code."""

    def git(*words: str) -> None:
        subprocess.run(["git", "-C", str(folder), *words], check=True)

    patterns = ["/LICENSE*"]
    for organisation in organisations:
        patterns += [f"/{organisation}/systems/*.json", f"/{organisation}/results/"]
    folder.mkdir()
    git("init", "--quiet")
    git("remote", "add", "origin", url)
    git("sparse-checkout", "set", "--no-cone", *patterns)
    git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit)
    git("checkout", "--quiet", "FETCH_HEAD")


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def choose_sets(
    source: Path, organisations: list[str], round_: str, per_benchmark: int
) -> list[Path]:
    """The smallest described sets of each benchmark, since the official tools are slow."""
    chosen: list[Path] = []
    for organisation in organisations:
        for benchmark in corpus_answers.benchmarks(round_):
            sets = [
                folder
                for folder in sorted(source.glob(f"{organisation}/results/*/{benchmark}"))
                if description_of(folder).is_file() and any(folder.glob("result_*.txt"))
            ]
            chosen += sorted(sets, key=size_of)[:per_benchmark]
    return chosen


def description_of(run_folder: Path) -> Path:
    return run_folder.parents[2] / "systems" / f"{run_folder.parent.name}.json"


def copy_sets(sets: list[Path], source: Path, tree: Path) -> None:
    for folder in sets:
        shutil.copytree(folder, tree / folder.relative_to(source))
        description = tree / description_of(folder).relative_to(source)
        description.parent.mkdir(exist_ok=True)
        shutil.copyfile(description_of(folder), description)
    for licence in source.glob("LICENSE*"):
        shutil.copyfile(licence, tree / licence.name)


def write_answers(path: Path, round_: str, entries: corpus_answers.Entries) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = {"tool": corpus_answers.tool(), "ruleset": f"{round_}.0", "entries": entries}
    path.write_text(json.dumps(file, indent=1))


def build_round(round_: str, source: Path, origin: str, options: argparse.Namespace) -> None:
    corpus = options.out / "corpus"
    sets = choose_sets(source, options.organisations, round_, options.per_benchmark)
    if not sets:
        raise SystemExit(f"{source} has no described results of {', '.join(options.organisations)}")
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / f"v{round_}"
        copy_sets(sets, source, tree)
        (tree / "NOTICE").write_text(f"Published logs, unchanged, from {origin}\n")
        archive = Path(scratch) / f"v{round_}.tar.xz"
        with tarfile.open(archive, "w:xz") as file:
            file.add(tree, tree.name)

        if round_ == EDITED_ROUND:
            edited = corpus_edits.write(tree, corpus / "mutants", round_)
            write_answers(corpus / "mutants/expected.json", round_, edited)
        for name, entries in corpus_answers.of_tree(tree, round_).items():
            write_answers(corpus / "expected" / tree.name / f"{name}.json", round_, entries)
        # The archive comes last, since the tests take it as the sign of a whole round.
        shutil.move(archive, corpus / archive.name)
    print(f"round {round_}: {len(sets)} sets")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder that gets corpus/")
    parser.add_argument("--rounds", nargs="+", choices=COMMITS, default=list(COMMITS))
    parser.add_argument("--organisations", nargs="+", default=["NVIDIA"], help="names or patterns")
    parser.add_argument("--per-benchmark", type=int, default=1, help="sets of each organisation")
    parser.add_argument("--local", help="a folder to use in place of each repository, with {round}")
    options = parser.parse_args()
    for round_ in options.rounds:
        if (options.out / "corpus" / f"v{round_}.tar.xz").exists():
            print(f"round {round_}: built already")
        elif options.local:
            folder = Path(options.local.format(round=round_))
            build_round(round_, folder, f"a copy of {REPOSITORY.format(round=round_)}", options)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                url = REPOSITORY.format(round=round_)
                clone = Path(scratch) / "clone"
                fetch(url, COMMITS[round_], options.organisations, clone)
                build_round(round_, clone, f"{url} at {COMMITS[round_]}", options)


if __name__ == "__main__":
    main()
