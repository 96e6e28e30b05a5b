"""Each command, with its JSON laid out as rows."""

import json
import warnings
from collections.abc import Iterable
from typing import Any, cast

from ._command import Error, StrPath, as_paths, run
from ._rows import CheckRow, CompareRow, LogRow, RankRow, SummaryRow

Json = dict[str, Any]


def check(
    *paths: StrPath,
    ruleset: str | None = None,
    define: StrPath | None = None,
    werror: bool = False,
    ignore: str | Iterable[str] = (),
) -> list[CheckRow]:
    """Judges logs, run folders, organisations or rounds. The check passes if every row does.

    There is a row for each set, each package, and each log or system description that is named by
    itself. A set's findings include those of its logs.
    """
    codes = [ignore] if isinstance(ignore, str) else list(ignore)
    options = {"ruleset": ruleset, "define": define, "werror": werror, "ignore": codes}
    answer = run("check", paths, options | {"json": True})
    output = json.loads(answer.output)

    sets = {each["path"]: each for each in output["sets"]}
    lone_logs = []
    for log in output["logs"]:
        if log["set"] is None:
            lone_logs.append(log)
        else:
            sets[log["set"]]["findings"] += _findings_with_paths(log)
    named = set(as_paths(paths))

    rows = [_check_row("set", each) for each in sets.values()]
    rows += [_check_row("log", log) for log in lone_logs]
    rows += [_check_row("package", package) for package in output["packages"]]
    rows += [_check_row("system", each) for each in output["systems"] if each["path"] in named]
    for finding in output["findings"]:
        folder = {"path": finding["path"], "verdict": "fail", "findings": [finding]}
        rows.append(_check_row("folder", folder))
    if not answer.is_yes and all(row["verdict"] == "pass" for row in rows):
        raise Error("the check fails for a reason that no row shows; run `trainmark check`")
    return rows


def _findings_with_paths(subject: Json) -> list[Json]:
    return [each | {"path": each["path"] or subject["path"]} for each in subject["findings"]]


def _check_row(kind: str, subject: Json) -> CheckRow:
    row = {key: subject.get(key) for key in CheckRow.__annotations__}
    row |= {"kind": kind, "findings": _findings_with_paths(subject)}
    if subject["verdict"] == "fail" and not row["reason"]:
        errors = [each["message"] for each in subject["findings"] if each["level"] == "error"]
        otherwise = "one of its sets fails" if kind == "package" else "it fails officially"
        row["reason"] = "; ".join(errors) or otherwise
    return cast(CheckRow, row)


def summarize(
    *paths: StrPath, ruleset: str | None = None, define: StrPath | None = None
) -> list[SummaryRow]:
    """Scores each set of runs. One without a score has None for its minutes."""
    answer = run("summarize", paths, {"ruleset": ruleset, "define": define, "json": True})
    sets = json.loads(answer.output)["sets"]
    # No row explains this "no": a folder could not be read, or there is no set at all.
    if not answer.is_yes and all(each["minutes"] is not None for each in sets):
        raise Error(answer.remarks or "there is no set of runs to score")
    return [
        cast(SummaryRow, {key: each[key] for key in SummaryRow.__annotations__}) for each in sets
    ]


def compare(
    a: StrPath, b: StrPath, *, ruleset: str | None = None, define: StrPath | None = None
) -> list[CompareRow]:
    """Says for each benchmark why A's runs are slower or faster than B's.

    A benchmark that only one side has gives a warning, and one without a score raises `Error`.
    """
    answer = run("compare", [a, b], {"ruleset": ruleset, "define": define, "json": True})
    if not answer.is_yes:
        raise Error(answer.remarks)
    if answer.remarks:
        warnings.warn(answer.remarks, stacklevel=2)
    comparisons = json.loads(answer.output).get("benchmarks", [])
    if not comparisons or "time_ratio" not in comparisons[0]:
        raise Error("compare takes folders of runs; for probes, use the command line")
    return [_compare_row(comparison) for comparison in comparisons]


def _compare_row(comparison: Json) -> CompareRow:
    fields = dict(comparison)
    for name, pair in [("path", "paths"), ("minutes", "minutes"), ("verdict", "verdicts")]:
        fields[f"{name}_a"], fields[f"{name}_b"] = comparison[pair]
    for name in ["time", "work", "throughput"]:
        interval = comparison[f"{name}_interval"] or [None, None]
        fields[f"{name}_low"], fields[f"{name}_high"] = interval
    return cast(CompareRow, {key: fields[key] for key in CompareRow.__annotations__})


def rank(
    *paths: StrPath,
    benchmark: str | None = None,
    accelerator: str | None = None,
    accelerators: int | None = None,
    org: str | None = None,
    system: str | None = None,
    mine: StrPath | Iterable[StrPath] | None = None,
    ruleset: str | None = None,
) -> list[RankRow]:
    """Ranks the sets of each benchmark and division, and places those in `mine` among them."""
    options = {
        "benchmark": benchmark,
        "accelerator": accelerator,
        "accelerators": accelerators,
        "org": org,
        "system": system,
        "mine": as_paths(mine or []),
        "ruleset": ruleset,
        "json": True,
    }
    return cast(list[RankRow], json.loads(run("rank", paths, options).output)["rows"])


def read_log(path: StrPath, *, skip_malformed: bool = False) -> list[LogRow]:
    """The records of one log, in any form that `check` reads.

    A malformed record raises `Error`, or with `skip_malformed` gives a warning and is left out.
    """
    answer = run("records", [path], {})
    if not answer.is_yes:
        if not skip_malformed:
            raise Error(answer.remarks)
        warnings.warn(answer.remarks, stacklevel=2)
    records = [json.loads(line) for line in answer.output.splitlines()]
    start = next((each["time_ms"] for each in records if each["key"] == "run_start"), None)
    return [_log_row(record, start) for record in records]


def _log_row(record: Json, start_ms: float | None) -> LogRow:
    metadata = record["metadata"] if isinstance(record["metadata"], dict) else {}
    return LogRow(
        line=record["line"],
        time_ms=record["time_ms"],
        seconds=None if start_ms is None else (record["time_ms"] - start_ms) / 1000,
        event_type=record["event_type"],
        key=record["key"],
        value=record["value"],
        epoch_num=metadata.get("epoch_num"),
        samples_count=metadata.get("samples_count"),
        step_num=metadata.get("step_num"),
        metadata=record["metadata"],
    )
