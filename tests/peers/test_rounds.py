"""Whole rounds: leaderboards beside pandas', and the formats for CI beside other people's parsers."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pandas
import pytest
from markdown_it import MarkdownIt


def test_a_round_is_checked_on_one_screen(trainmark, large_rounds):
    done = trainmark("check", large_rounds / "v5.0")
    assert done.returncode == 0 and len(done.stdout.splitlines()) < 100
    assert len(trainmark("summarize", large_rounds / "v5.0").stdout.splitlines()) == 181 + 2

    failing = trainmark("check", large_rounds / "v4.1")
    sets = trainmark("check", large_rounds / "v4.1", "--json")["sets"]
    listed = [line[5:] for line in failing.stdout.splitlines() if line.startswith("FAIL ")]
    assert listed == [each["path"] for each in sets if each["verdict"] == "fail"] != []


def test_ranks_and_scaling_are_those_that_pandas_finds(trainmark, large_rounds):
    scores = pandas.DataFrame(trainmark("summarize", large_rounds / "v5.0", "--json")["sets"])
    for index, folder in scores.path.map(Path).items():
        file = folder.parents[2] / "systems" / f"{folder.parent.name}.json"
        system = json.loads(file.read_text())
        scores.at[index, "n"] = int(system["number_of_nodes"]) * int(
            system["accelerators_per_node"]
        )
    scores["place"] = scores.groupby("benchmark").minutes.rank(method="min")
    scores["cost"] = scores.minutes * scores.n
    series = scores.sort_values(["n", "minutes"]).groupby(["benchmark", "org", "accelerator"])
    is_larger = scores.n > series.n.transform("min").sort_index()
    scores["efficiency"] = (series.cost.transform("first") / scores.cost).where(is_larger)

    rows = pandas.DataFrame(trainmark("rank", large_rounds / "v5.0", "--json")["rows"])
    both = rows.merge(scores[["path", "place", "cost", "efficiency"]], on="path", validate="1:1")
    assert len(both) == 181 and both.efficiency.count() > 40
    assert list(both["rank"]) == list(both.place)
    assert list(both.accelerator_minutes) == pytest.approx(list(both.cost))
    assert list(both.scaling_efficiency) == pytest.approx(list(both.efficiency), nan_ok=True)


def test_two_rounds_join_renamed_benchmarks_and_mark_repeats(trainmark, large_rounds):
    output = trainmark("rank", large_rounds, "--json")
    rows = pandas.DataFrame(output["rows"])
    renamed = rows[rows.benchmark != rows.benchmark_in_round]
    pairs = set(zip(renamed.benchmark_in_round, renamed.benchmark, strict=True))
    assert pairs == {("ssd", "retinanet"), ("gnn", "rgat")}

    # The audit finds the same sets by its own search.
    noted = set()
    for each in trainmark("check", large_rounds, "--json")["sets"]:
        if any("round 4.1.0, so the result was carried" in f["message"] for f in each["findings"]):
            noted.add(each["path"])
    assert set(rows[rows.carried_over_from == "v4.1"].path) == noted != set()

    twice = rows[rows.same_runs_as.notna() & rows.carried_over_from.isna()]
    assert [Path(path).parent.name for path in twice.path] == ["8xXE9680x8H100-SXM-80GB-POWER"]
    # Its submitter goes by its initials in the later round.
    assert any(change["system"] == "D74H-7U" for change in output["changes"])

    dell = "Dell/results/XE9680x8H200-SXM-141GB"
    compared = trainmark(
        "compare", large_rounds / "v5.0" / dell, large_rounds / "v4.1" / dell, "--json"
    )
    assert "rgat" in [each["benchmark"] for each in compared["benchmarks"]]


def test_junit_and_markdown_parse_and_keep_names_as_text(trainmark, large_rounds):
    hostile = '<b>&"]]>`[x](y) *z* \x01\uffff'
    results = large_rounds / "v4.1/Dell/results"
    (results / "R760x2H100NVL-PCIe-94GB").rename(results / hostile)
    shown = hostile.replace("\x01", "\\u{1}").replace("\uffff", "\\u{ffff}")
    sets = trainmark("check", large_rounds / "v4.1", "--json")["sets"]

    junit = ElementTree.fromstring(
        trainmark("check", large_rounds / "v4.1", "--format=junit").stdout
    )
    cases = junit.findall("testsuite/testcase[@classname='set']")
    failed = [case.find("failure") is not None for case in cases]
    assert failed == [each["verdict"] == "fail" for each in sets]
    assert int(junit.get("failures")) == len(junit.findall(".//failure")) > sum(failed) > 0
    assert any(shown in case.get("name") for case in cases)

    markdown = trainmark("check", large_rounds / "v4.1", "--format=markdown").stdout
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    spans = [span for block in blocks for span in block.children or []]
    assert any(span.type == "code_inline" and shown in span.content for span in spans)
    assert not {span.type for span in spans} & {"html_inline", "link_open", "em_open"}
