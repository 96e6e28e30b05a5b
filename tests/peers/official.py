"""Drives the official compliance checker, and writes logs that it passes, from its own rule files."""

import json
import math
import os
import re
from pathlib import Path

import yaml
from mlperf_logging.benchmark_meta import get_allowed_benchmarks
from mlperf_logging.compliance_checker import mlp_compliance

RULES = Path(mlp_compliance.__file__).parent
ROUNDS = sorted(tuple(path.name.split("_")) for path in RULES.glob("*_?.?.?"))
INTERVALS = r"(init|run|block|epoch|eval|staging)_(start|stop)|eval_result|save_model"
EVALUATIONS = (
    "eval_accuracy",
    "eval_error",
    "averaged_validation_loss",
    "aggregated_eval_accuracy",
)


# No log breaks these: the parser has crashed on a record without a value, and only a minigo log opens minigo's file.
ALWAYS_TRUE = ("'value' in v", "v['value'] == 'minigo'")


def our_name(usage, version):
    return version if usage == "training" else f"hpc-{version}"


def rule_file(path):
    with open(RULES / path) as file:
        return yaml.load(file, Loader=yaml.BaseLoader) or []


def conditions(rule, kinds=("CHECK", "FIRST_CHECK", "ATLEAST_ONE_CHECK")):
    found = [rule.get(kind, []) for kind in kinds]
    return [test for tests in found for test in ([tests] if isinstance(tests, str) else tests)]


class Checker(mlp_compliance.ComplianceChecker):
    """Notes which rule files it opens, and which of their rules a log breaks."""

    def __init__(self, usage, version):
        super().__init__(usage, version, quiet=True, werror=False)
        self.files, self.broken = [], set()

    def configured_checks(self, loglines, config_file):
        self.files.append(os.path.relpath(config_file, RULES))
        super().configured_checks(loglines, config_file)

    def put_message(self, msg, key=None):
        super().put_message(msg, key)
        for item in rule_file(self.files[-1]) if self.files and "config file" not in msg else []:
            ((kind, rule),) = item.items()
            name = rule.get("NAME", kind)
            if key in (None, name):
                broken = [test for test in conditions(rule) if test in msg]
                broken += ["count"] * (msg.startswith("Required") and f"'{name}'" in msg)
                self.broken |= {(self.files[-1], name, test) for test in broken}


def judge(path, usage, version):
    checker = Checker(usage, version)
    mlp_compliance.enqueued_configs.clear()
    try:
        passed = checker.check_file(path, f"{usage}_{version}/common.yaml")
    except Exception:  # noqa: BLE001 - a crash is one of the answers
        passed = False
    return passed, checker


def breakable_rules(file):
    for item in rule_file(file):
        ((kind, rule),) = item.items()
        name = rule.get("NAME", kind)
        tests = [test for test in conditions(rule) if test.strip() not in ALWAYS_TRUE]
        tests += ["count"] * (rule.get("REQ", "OPTIONAL") != "OPTIONAL")
        yield from ((file, name, test) for test in tests)


def variants(usage, version):
    """Every benchmark in every division, with each choice that brings further rules."""
    for benchmark in dict.fromkeys(get_allowed_benchmarks(usage, version)):
        for division in ("closed", "open"):
            choices = [{}]
            if benchmark == "resnet" and (division == "closed" or version == "0.6.0"):
                choices = [{"opt_name": "sgd"}, {"opt_name": "lars"}]
            if benchmark == "deepcam" and division == "closed":
                choices = [
                    {"opt_name": "LAMB", "scheduler_type": "multistep"},
                    {"opt_name": "Adam", "scheduler_type": "cosine_annealing"},
                ]
            yield from ((division, benchmark, choice) for choice in choices)


def chain(usage, version, division, benchmark, choice):
    names = ["common", f"{division}_common", f"{division}_{benchmark}"]
    names += [f"{names[-1]}_{value.lower()}" for value in choice.values()]
    names = ["common", benchmark] if version == "0.6.0" else names
    files = [f"{usage}_{version}/{name}.yaml" for name in names]
    return [item for file in files if (RULES / file).exists() for item in rule_file(file)]


def literals(rule):
    """The constants that a rule mentions, with their neighbours."""
    text = re.sub(r"\w+\['\w+'\]", "", " ".join(conditions(rule)))
    numbers = [float(n) for n in re.findall(r"(?<![\w.])\d[\d_]*\.?\d*(?:e-?\d+)?", text)]
    near = [n * factor for n in numbers for factor in (1 + 1e-12, 1 - 1e-12, 2)]
    whole = [int(n) if n.is_integer() else n for n in numbers]
    return [*re.findall(r"'([^']+)'", text), *whole, *near]


def satisfying(rule):
    def holds(value):
        scope = {"v": {"value": value}, "is_integer": mlp_compliance.is_integer, "math": math}
        try:
            return all(eval(test.strip(), scope) for test in tests)
        except (TypeError, ValueError, IndexError, KeyError, NameError, ArithmeticError):
            return False

    tests = [test for test in conditions(rule) if "metadata" not in test and "s['" not in test]
    return next(filter(holds, [1, *literals(rule), 0.5, [40, 50], True, False]), 1)


def dependent_values(benchmark, version, batch):
    """Values that follow from the batch size, and the samples at the first and each further evaluation."""
    decay, rate = "opt_learning_rate_decay_steps", "opt_base_learning_rate"
    grid = math.ceil(0.001 * 2290835423 / batch) * batch
    first_on_grid = math.ceil(((4480 * batch + 135331840) // 3) / grid) * grid
    return {
        "maskrcnn": ({rate: 0.04}, 64, 64),
        "flux1": (
            {"evaluation_frequency": -(-262144 // batch) * batch if version >= "6.1" else 262144},
            64,
            64,
        ),
        "llama31_8b": ({decay: 1199999}, 64, 64),
        "gpt_oss_20b": ({decay: 1199999}, 64, 64),
        "llama31_405b": (
            {rate: batch * 8e-5 / 1152, decay: -(-1382400000 // batch) + (-9216000 // batch)},
            64,
            64,
        ),
        "deepseekv3_671b": (
            {rate: 2.4e-5 * (batch / 16384) ** 0.5, decay: 11996},
            batch * (42 + 24576 // batch),
            64,
        ),
        "dlrmv4": (
            {
                rate: 1e-6 * batch / 8192,
                "opt_sparse_base_learning_rate": 1e-6 * batch / 8192,
                "train_samples": 2290835423,
            },
            first_on_grid,
            grid,
        ),
        "qwen35_397b_grpo": (
            {
                rate: 1e-6 * (batch / 256) ** 0.5,
                "opt_gradient_clip_norm": 0.125 * (256 / batch) ** 0.5,
                "num_prompts_per_step": batch // 16,
            },
            batch * math.ceil(2.5 + 3840 / batch),
            batch,
        ),
    }.get(benchmark, ({}, 64, 64))


def passing_log(usage, version, division, benchmark, choice, batch=18432):
    """A list of events, and the rules by key."""
    items = chain(usage, version, division, benchmark, choice)
    rules = {item["KEY"]["NAME"]: item["KEY"] for item in items if "KEY" in item}
    dependent, first_samples, more_samples = dependent_values(benchmark, version, batch)
    given = {
        "submission_division": division,
        "submission_benchmark": benchmark,
        "global_batch_size": batch,
        "seed": 7,
    }
    given |= choice | {key: value for key, value in dependent.items() if key in rules}
    events = []

    def log(key, value=None, **metadata):
        metadata = {"file": "train.py", "lineno": len(events), **metadata}
        events.append(
            {
                "time_ms": 1.6e12 + 1000 * len(events),
                "key": key,
                "value": value,
                "metadata": metadata,
            }
        )

    optional_in_06 = {"sgd": "lars_", "lars": "opt_learning_rate_decay_boundary"}.get(
        choice.get("opt_name"), "-"
    )
    # Formulas need the batch size and the warm-up to have been logged.
    leading = ["submission_division", "submission_benchmark", "global_batch_size", "seed"]
    leading += [key for key in ["opt_learning_rate_warmup_steps"] if key in rules]
    for key in dict.fromkeys([*leading, *rules]):
        is_event = re.fullmatch(INTERVALS, key) or key in (*EVALUATIONS, "weights_initialization")
        if not is_event and not (version == "0.6.0" and key.startswith(optional_in_06)):
            log(key, given[key] if key in given else satisfying(rules[key]), method="truncate")
    log("init_start")
    for item in items:
        for tensor in re.findall(
            r"['\"]([\w/.]+)['\"]",
            str(item.get("END", {}).get("CHECK", "")).partition("sorted([")[2],
        ):
            log("weights_initialization", tensor=tensor)
    log("init_stop")
    log("run_start")
    for key in ("staging_start", "staging_stop") if usage == "hpc" else ():
        log(key)
    key = next(
        (key for key in EVALUATIONS if "ATLEAST_ONE_CHECK" in rules.get(key, {})), "eval_accuracy"
    )
    quality = {
        "maskrcnn": {"BBOX": 0.4, "SEGM": 0.35},
        "bert": 0.72,
        "dlrmv4": 0.76,
        "qwen35_397b_grpo": 0.7,
    }.get(benchmark)
    quality = quality or satisfying(rules[key])
    for epoch in (1, 2):
        samples = first_samples + (epoch - 1) * more_samples
        progress = {"epoch_num": epoch, "samples_count": samples, "step_num": samples}
        log("block_start", first_epoch_num=epoch, epoch_count=1, **progress)
        log("epoch_start", **progress)
        log("save_model", {"iteration": epoch})
        log("epoch_stop", **progress)
        log("eval_start", **progress)
        if benchmark == "stable_diffusion":
            log("eval_accuracy", 130 - 20 * epoch, metric="FID", **progress)
            log("eval_accuracy", 0.15, metric="CLIP", **progress)
        for name in (
            dict.fromkeys(["eval_accuracy", key]) if benchmark != "stable_diffusion" else ()
        ):
            log(name, quality, **progress)
        log("eval_stop", **progress)
        log("block_stop", first_epoch_num=epoch, **progress)
    log("eval_result", iteration=2, timestamp=1.0)
    log("run_stop", status="success")
    return events, rules


def render(events, version):
    def line(event):
        if version != "0.6.0":
            return f":::MLLOG {json.dumps(event)}\n"
        body = {name: event[name] for name in ("value", "metadata") if name in event}
        return f":::MLL {event['time_ms'] / 1000:.3f} {event['key']}: {json.dumps(body)}\n"

    return "".join(map(line, events))
