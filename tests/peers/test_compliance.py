"""Edits a passing log of every round, division and benchmark; both checkers must agree on each edit."""

import math
import random

import pytest
from official import (
    EVALUATIONS,
    ROUNDS,
    breakable_rules,
    judge,
    literals,
    our_name,
    passing_log,
    render,
    variants,
)

ODD_VALUES = [None, "", "1", True, 0, -1, 1.5, math.nan, math.inf, [], [1, 2], {"a": 1}]
# Of the edits to a key whose rule has been through all of them in this round already.
REPEAT_SHARE = 0.01


def neighbours(value):
    if isinstance(value, dict):
        changed = [
            {**value, name: new}
            for name, old in value.items()
            for new in (old - 0.05, old + 1, None)
        ]
        return changed + [{k: v for k, v in value.items() if k != name} for name in value]
    return (
        [value + 1, value * 0.999, value * 2, str(value)] if isinstance(value, (int, float)) else []
    )


def edits(events, key, rule, rng):
    places = [index for index, event in enumerate(events) if event["key"] == key]
    others = [event for event in events if event["key"] != key]
    yield others
    partner = rule.get("REQ", "").partition("_OR(")[2].rstrip(")")
    yield [event for event in others if event["key"] != partner]

    def changed(where, **fields):
        return [
            {**event, **fields} if index in where else event for index, event in enumerate(events)
        ]

    for index in dict.fromkeys([places[0], places[-1]]):
        event, rest = events[index], events[:index] + events[index + 1 :]
        yield rest
        for place in {0, max(index - 1, 0), index + 1, rng.randrange(len(events)), len(rest)}:
            yield [*rest[:place], event, *rest[place:]]
        for repeat in (event, {**event, "value": 3}):
            yield [*events[: index + 1], repeat, *events[index + 1 :]]
        for minutes in (19.9, 20, 29.9, 30, 239, 240) if key == "init_stop" else ():
            start = next(other["time_ms"] for other in events if other["key"] == "init_start")
            yield changed([index], time_ms=start + minutes * 60000)
        for name, old in event["metadata"].items():
            if name not in ("file", "lineno") and (name != "method" or "length" in key):
                yield changed(
                    [index], metadata={k: v for k, v in event["metadata"].items() if k != name}
                )
                for new in (None, 0, -1, "x", 100, *neighbours(old)[::3]):
                    yield changed([index], metadata={**event["metadata"], name: new})
        for metadata in ({}, None, {"samples_count": 64}, {"step_num": 1}):
            yield changed([index], metadata=metadata)
        for value in ODD_VALUES + neighbours(event["value"]) if key in EVALUATIONS else ():
            yield changed([index], value=value)
    for value in ODD_VALUES + literals(rule) + neighbours(events[places[0]]["value"]):
        yield changed(places, value=value)


def cases(events, rules, seen, rng):
    yield events
    for key in dict.fromkeys(event["key"] for event in events):
        rule = rules.get(
            "aggregated_eval_accuracy" if key == "eval_accuracy" else key
        ) or rules.get(key, {})
        is_new = id(rule) not in seen
        seen.add(id(rule) if rule else None)
        share = 1 if rule and is_new else REPEAT_SHARE
        yield from (edited for edited in edits(events, key, rule, rng) if rng.random() < share)
    if "aggregated_eval_accuracy" in rules:
        first = next(
            event["metadata"]["step_num"] for event in events if event["key"] == "eval_accuracy"
        )
        yield [event for event in events if event["metadata"].get("step_num") != first]
        yield [
            *events,
            {**events[0], "key": "aggregated_eval_accuracy", "value": {"FID": 1, "CLIP": 0.2}},
        ]
        late = [event for event in events if event["metadata"].get("metric")][-2:]
        for metric, value in [(0, 90.001), (0, -1), (1, 0.149), (1, 1.01)]:
            yield [
                {**e, "value": value}
                if e["metadata"].get("metric") == late[metric]["metadata"]["metric"]
                else e
                for e in events
            ]


@pytest.mark.parametrize(("usage", "version"), ROUNDS)
def test_edited_logs_get_the_same_verdict(usage, version, trainmark, tmp_path):
    rng, seen = random.Random(f"{usage}{version}"), set()
    required, broken, disagreements, count = set(), set(), [], 0
    for division, benchmark, choice in variants(usage, version):
        events, rules = passing_log(usage, version, division, benchmark, choice)
        verdicts = {}
        for index, edited in enumerate(cases(events, rules, seen, rng)):
            path = tmp_path / f"{index}.txt"
            path.write_text(render(edited, version))
            verdicts[path.name], checker = judge(path, usage, version)
            broken |= checker.broken
            if index == 0:
                # The package has no rules, or no place in its list, for these.
                never_passes = benchmark == "ncf" or (division, benchmark, version) in [
                    ("open", "gpt3", "3.0.0"),
                    ("open", "gpt3", "3.1.0"),
                    ("open", "llama2_70b_lora", "4.0.0"),
                    ("open", "llama2_70b_lora", "4.1.0"),
                ]
                assert verdicts[path.name] != never_passes, (
                    division,
                    benchmark,
                    checker.overwritable,
                    checker.not_overwritable,
                )
                if never_passes:
                    break
                required |= {rule for file in checker.files for rule in breakable_rules(file)}
        for log in trainmark("check", *verdicts, "--ruleset", our_name(usage, version), "--json")[
            "logs"
        ]:
            errors = [
                finding["message"] for finding in log["findings"] if finding["level"] == "error"
            ]
            if (log["official"] == "pass") != verdicts[log["path"]] or not (
                verdicts[log["path"]] or errors
            ):
                kept = (tmp_path / log["path"]).rename(
                    tmp_path / f"{division}-{benchmark}-{log['path']}"
                )
                disagreements.append((str(kept), log["official"], errors))
        count += len(verdicts)
        for path in tmp_path.glob("[0-9]*.txt"):
            path.unlink()
    print(f"{usage} {version}: {count} logs, {len(required)} rules")
    assert not disagreements, (len(disagreements), disagreements[:5])
    assert not required - broken, f"no edit broke {required - broken}"
