"""The rows that the functions return. Their keys are the command line's JSON fields."""

from typing import Any, Literal, TypedDict

Verdict = Literal["pass", "fail"]


class Finding(TypedDict):
    """One fault or remark. `trainmark explain CODE` says what its code means."""

    code: str
    level: Literal["error", "warning", "note"]
    message: str
    path: str | None
    line: int | None
    remedy: str


class CheckRow(TypedDict):
    """One thing that was checked. Only a set has a benchmark, a system and accelerators."""

    kind: Literal["set", "log", "package", "system", "folder"]
    path: str
    verdict: Verdict
    reason: str | None
    official: Verdict | None
    ruleset: str | None
    benchmark: str | None
    org: str | None
    system: str | None
    accelerator: str | None
    accelerators: int | None
    batch_size: int | None
    mlperf: bool | None
    findings: list[Finding]


class RunRow(TypedDict):
    """One run of a set. `work_done` is in the set's `work_unit`."""

    path: str
    minutes: float | None
    failure: str | None
    standing: Literal["counted", "fastest", "slowest", "failed"]
    work_done: float | None
    quality: float | None
    throughput: float | None
    seed: int | None


class SummaryRow(TypedDict):
    """One set with its score, which is `minutes`. Unless `mlperf`, it is not an MLPerf result."""

    path: str
    benchmark: str
    round: str
    division: str | None
    org: str
    system: str
    accelerator: str | None
    accelerators: int | None
    batch_size: int | None
    verdict: Verdict
    reason: str | None
    minutes: float | None
    official_minutes: float | None
    normalised_minutes: float | None
    provisional: bool
    mlperf: bool
    note: str | None
    joules: float | None
    metric: str
    lower_is_better: bool
    target: float | None
    work_unit: str | None
    throughput_unit: str | None
    runs: list[RunRow]


class CompareRow(TypedDict):
    """One benchmark of both sides. Ratios are A over B, and `low` to `high` is a 95% interval."""

    benchmark: str
    path_a: str
    path_b: str
    minutes_a: float
    minutes_b: float
    verdict_a: Verdict
    verdict_b: Verdict
    time_ratio: float
    time_low: float
    time_high: float
    work_ratio: float | None
    work_low: float | None
    work_high: float | None
    throughput_ratio: float | None
    throughput_low: float | None
    throughput_high: float | None
    same_task: bool
    distinguishable: bool
    mlperf: bool
    conclusion: str


class RankRow(TypedDict):
    """One set on its leaderboard. Where `rank` is None, `unranked` says why."""

    path: str
    round: str
    benchmark: str
    division: str | None
    org: str
    system: str
    accelerator: str | None
    accelerators: int | None
    minutes: float | None
    accelerator_minutes: float | None
    rank: int | None
    verdict: Verdict
    mine: bool
    overall_rank: int | None
    unranked: str | None
    mlperf: bool
    benchmark_in_round: str
    target: float | None
    batch_size: int | None
    scaling_efficiency: float | None
    scaling_baseline: int | None
    carried_over_from: str | None
    same_runs_as: str | None
    note: str


class LogRow(TypedDict):
    """One record. `seconds` count from `run_start`, and the three counts are from its metadata."""

    line: int
    time_ms: float
    seconds: float | None
    event_type: str | None
    key: str
    value: Any
    epoch_num: Any
    samples_count: Any
    step_num: Any
    metadata: Any
