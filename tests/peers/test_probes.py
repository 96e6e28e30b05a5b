"""Fitted and profiled probes on several ranks and on the emulated GPU, and their FLOPs beside PyTorch's count."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
from launching import MPICH, OPEN_MPI, PROGRAM
from own_logs import settings
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.usefixtures("in_scratch")
EMULATOR = str(Path(os.environ["TRAINMARK_EMULATOR"]).resolve())
NARROW = {
    "bert": settings(width=32, heads=2, feed_forward=32, vocabulary=200, positions=16, layers=1),
    "dlrm": settings(
        embedding_width=4, bottom_mlp=8, top_mlp=8, table_rows="900,50", eval_batch_size=64
    ),
    "llama31_8b": settings(
        width=16,
        heads=2,
        key_value_heads=1,
        feed_forward=16,
        vocabulary=99,
        sequence_length=16,
        layers=1,
    ),
    "rnnt": settings(encoder_width=16, prediction_width=8, joint_width=8, classes=8),
    "unet3d": settings(widths="8,8", patch="8,8,8"),
}


def probe(launcher, ranks, *options):
    command = [launcher, "-n", str(ranks), PROGRAM, "probe", *options, "--threads=1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def phases(report):
    return {row["phase"] for row in report["profile"] if row["seconds"] > 0}


@pytest.mark.parametrize("benchmark", NARROW)
def test_three_ranks_fit_one_model_and_each_gets_work(benchmark):
    options = ["--fit", "--seconds=0.001", "--profile", *NARROW[benchmark]]
    report = probe(OPEN_MPI, 3, benchmark, *options)
    assert report["ranks"] == 3 and report["settings"]["batch_size"] >= 3
    assert report["projection"]["evaluation_minutes"] > 0
    assert phases(report) == {"data", "forward", "backward", "optimiser", "communication"}


def test_all_runs_every_benchmark_in_one_job():
    report = probe(MPICH, 2, "all", "--preset=mini", "--seconds=0.05")
    assert [each["ranks"] for each in report["probes"]] == [2] * 5


@pytest.mark.parametrize(("benchmark", "ranks"), [("dlrm", 2), ("llama31_8b", 2), ("unet3d", 1)])
def test_a_gpu_is_fitted_and_profiled(monkeypatch, benchmark, ranks):
    monkeypatch.setenv("LD_LIBRARY_PATH", EMULATOR)
    options = ["--fit", "--steps=2", "--profile", "--device=cuda", "--set=batch_size=2"]
    report = probe(OPEN_MPI, ranks, benchmark, *options, *NARROW[benchmark])
    assert report["machine"]["gpu"] == "emulated GPU 0" and report["peak_share"] > 0
    assert ("communication" in phases(report)) == (ranks > 1)


def test_each_probe_of_a_sweep_has_its_own_peak_of_memory(monkeypatch):
    sweep = ["dlrm", "--set=batch_size=4", "--steps=1", "--sweep=table_rows=400000,9"]
    large, small = probe(OPEN_MPI, 1, *sweep)["probes"]
    assert large["peak_memory_bytes"] - small["peak_memory_bytes"] > 150e6
    monkeypatch.setenv("LD_LIBRARY_PATH", EMULATOR)
    large, small = probe(OPEN_MPI, 1, *sweep, "--device=cuda")["probes"]
    assert large["peak_gpu_memory_bytes"] - small["peak_gpu_memory_bytes"] > 150e6


def test_the_flops_of_llamas_linear_layers_are_those_that_pytorch_counts():
    report = probe(OPEN_MPI, 1, "llama31_8b", "--steps=1", "--profile", *NARROW["llama31_8b"])
    shape = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 99, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(num_attention_heads=2, num_key_value_heads=1, **shape)
    tokens = torch.zeros(1, 16, dtype=torch.long)
    with FlopCounterMode(display=False) as counter:
        transformers.LlamaForCausalLM(config)(tokens, labels=tokens).loss.backward()
    own = sum(row["flops"] for row in report["profile"] if row["op"] == "linear")
    assert own == counter.get_flop_counts()["Global"][torch.ops.aten.mm]
