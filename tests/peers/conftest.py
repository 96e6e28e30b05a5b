"""Tests against peers. TRAINMARK names the binary, TRAINMARK_SHARED the sample files."""

import functools
import json
import logging
import os
import re
import subprocess
import tarfile
import types
from pathlib import Path

import pytest
import yaml
from mlperf_logging.compliance_checker import mlp_compliance, mlp_parser
from mlperf_logging.rcp_checker import rcp_checker

# The package has lost this run count, and crashes on every DLRM folder without it.
rcp_checker.submission_runs["training"]["dlrm"] = 5
logging.disable(logging.CRITICAL)

parse_yaml = yaml.load


@functools.cache
def rule_file(path):
    with open(path) as file:
        return parse_yaml(file, Loader=yaml.BaseLoader)


# The checker reads its rule files anew for every log, which would be nearly all of the run time.
yaml.load = lambda file, Loader: rule_file(file.name)


@functools.cache
def compiled(source, mode):
    return compile(source, "rule", mode)


# Likewise it compiles each rule for every record, and pretty-prints its state into every message.
mlp_compliance.eval = lambda source, *scopes: eval(compiled(source, "eval"), *scopes)
mlp_compliance.exec = lambda source, *scopes: exec(compiled(source, "exec"), *scopes)  # noqa: S102
mlp_compliance.preety_dict = lambda state: ""
# And its parsers search each line in quadratic time, although most lines here recur.
for name, parser in vars(mlp_parser).items():
    if name.startswith("ruleset_"):
        parser.re = types.SimpleNamespace(sub=functools.lru_cache(10000)(re.sub))


@pytest.fixture
def trainmark(tmp_path):
    def run(*arguments, refused=False):
        command = [os.path.abspath(os.environ["TRAINMARK"]), *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode in ((2,) if refused else (0, 1)), done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done

    return run


@pytest.fixture
def shared():
    def find(name):
        path = Path(os.environ["TRAINMARK_SHARED"]).resolve() / name
        if not path.exists():
            pytest.skip(f"there is no {path}")
        return path

    return find


@pytest.fixture
def large_rounds(shared, tmp_path):
    with tarfile.open(shared("corpus/large-rounds.tar.xz")) as archive:
        archive.extractall(tmp_path / "rounds", filter="data")
    return tmp_path / "rounds"


@pytest.fixture
def formats(shared):
    return shared("formats")


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
