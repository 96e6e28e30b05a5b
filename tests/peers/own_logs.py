"""Reading the logs that trainmark writes."""

import json

from official import judge


def settings(**values):
    return [f"--set={key}={value}" for key, value in values.items()]


def logged(text, key):
    events = (json.loads(line[9:]) for line in text.splitlines() if line.startswith(":::MLLOG"))
    return [event["value"] for event in events if event["key"] == key]


def faulted_keys(log):
    _, checker = judge(log, "training", "1.0.0")
    assert "training_1.0.0/closed_common.yaml" in checker.files
    unkeyed = [
        "eval_accuracy" if "for eval_accuracy" in message else message
        for message in checker.not_overwritable
    ]
    return {*checker.overwritable, *unkeyed}
