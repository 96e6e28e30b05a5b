"""Checks, scores and ranks MLPerf Training logs.

Each function runs the `trainmark` command that came with this package, and returns a list of
dictionaries that `pandas.DataFrame` takes as it is:

    >>> import pandas, trainmark
    >>> pandas.DataFrame(trainmark.rank("training_results_v5.0", benchmark="bert"))

A set that fails is a row with the verdict "fail". Input that cannot be judged raises `Error`.
"""

from ._command import Error, find_program
from ._functions import check, compare, rank, read_log, summarize
from ._rows import CheckRow, CompareRow, Finding, LogRow, RankRow, RunRow, SummaryRow

__all__ = [
    "CheckRow",
    "CompareRow",
    "Error",
    "Finding",
    "LogRow",
    "RankRow",
    "RunRow",
    "SummaryRow",
    "check",
    "compare",
    "find_program",
    "rank",
    "read_log",
    "summarize",
]
