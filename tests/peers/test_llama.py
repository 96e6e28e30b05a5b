"""Llama beside the official checkers and `transformers`, and its memory on several ranks."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import transformers
from launching import MPICH, OPEN_MPI, PROGRAM, launch
from mlperf_logging.rcp_checker import rcp_checker
from official import judge
from own_logs import logged, settings
from safetensors.numpy import load_file

pytestmark = pytest.mark.usefixtures("in_scratch")
STAND_IN = Path(PROGRAM).parent / "examples/llama_stand_in"
EMULATOR = str(Path(os.environ["TRAINMARK_EMULATOR"]).resolve())
SMOLLM2 = os.environ["TRAINMARK_SMOLLM2"]


@pytest.fixture
def tokens(trainmark):
    trainmark("run", "llama31_8b", "--dry-run")
    return next(Path(os.environ["TRAINMARK_CACHE"]).glob("llama31_8b-*"))


@pytest.mark.parametrize("version", ["5.1.0", "6.0.0", "6.1.0"])
def test_the_official_checkers_accept_the_reference_preset_as_closed(trainmark, tokens, version):
    choice = [] if version == "6.1.0" else [f"--ruleset={version}"]
    command = [STAND_IN, "trials", "llama31_8b", "--preset=reference", f"--data={tokens}"]
    done = subprocess.run(
        [*command, *choice, "--seed=1", "--out=llama31_8b"],
        capture_output=True,
        text=True,
        check=False,
    )
    logs = sorted(Path("llama31_8b").glob("result_*.txt"))
    assert len(logs) == 10 and f"closed division, ruleset {version}" in done.stdout, done.stderr
    assert "PASS: 10 of 10 runs reached the target, and the set follows the rules" in done.stdout
    for log in logs:
        passes, checker = judge(log, "training", version)
        assert passes and f"training_{version}/closed_llama31_8b.yaml" in checker.files
        assert logged(log.read_text(), "trainmark_ruleset") == [version]
    passes, reason, _ = rcp_checker.check_directory(
        "llama31_8b", "training", version, False, False, rcp_pass="pruned_rcps"
    )
    assert passes, reason

    names = ["--org=Example", "--system=box", "--out=package"]
    refusal = trainmark("package", "llama31_8b", *names, refused=True)
    assert "a stand-in took the place of the model" in refusal.stderr
    packaged = trainmark("package", "llama31_8b", *names, "--division=open")
    assert f"the package passes ruleset {version}" in packaged.stdout
    assert f"--ruleset {version}" in next(Path("package").rglob("run_and_time.sh")).read_text()


def test_prepared_tokens_are_those_of_transformers(trainmark):
    texts = [
        "Naïve café: 12345 tokens.\n\n\tTabs  and 中文 🙂",
        " <|endoftext|> inside",
        "x" * 9000,
    ]
    Path("a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    Path("b.txt").write_text("Held out.")
    options = ["a.jsonl", "--eval=b.txt", f"--vocab={SMOLLM2}", "--out=data"]
    assert trainmark("data", "prepare", "llama31_8b", *options).returncode == 0
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    expected = [
        token for text in texts for token in tokenizer.encode(text, add_special_tokens=False)
    ]
    assert np.fromfile("data/train-00000.bin", "<u2").tolist() == expected


def probe(launcher, ranks, *options):
    command = [PROGRAM, "probe", *options, "--steps=1", "--threads=1", "--json"]
    if ranks > 1:
        command = [launcher, "-n", str(ranks), *command]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("benchmark", "launcher", "shape", "unsharded"),
    [
        ("llama31_8b", OPEN_MPI, {"sequence_length": 2, "feed_forward": 64, "vocabulary": 8192}, 2),
        ("bert", MPICH, {"generated_lengths": 8, "layers": 6}, 3),
    ],
)
def test_two_ranks_each_hold_half_of_both_moments(benchmark, launcher, shape, unsharded):
    """`unsharded` counts the weights, the gradients and BERT's sum of clipped micro-batches."""
    report = probe(launcher, 2, benchmark, *settings(**shape))
    copies = report["peak_memory_bytes"] / (4 * report["parameters"])
    assert unsharded + 1 < copies < unsharded + 1.5


def test_ranks_in_bf16_save_the_master_weights_of_all_shards(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", EMULATOR)
    short = settings(batch_size=2, warmup_steps=0, training_steps=2, eval_samples=2)
    options = ["llama31_8b", "--seed=1", "--device=cuda", "--precision=bf16", *short]
    launch(OPEN_MPI, [*options, "--max-steps=0", "--save=start"])
    launch(OPEN_MPI, [*options, "--save=alone"])
    done = launch(OPEN_MPI, *[[*options, "--save=pair"]] * 2)
    assert logged(done.stdout, "lowest_numerical_precision_in_comm") == ["bfloat16"], done.stderr
    start, alone = load_file("start"), load_file("alone")
    for name, values in load_file("pair").items():
        error, change = (np.linalg.norm(alone[name] - other) for other in (values, start[name]))
        has_bits_beyond_bf16 = (values.view("<u4") & 0xFFFF).any()
        assert error < 0.12 * change and has_bits_beyond_bf16, name


@pytest.mark.parametrize(("ranks", "fits"), [(4, False), (8, True)])
def test_the_reference_preset_fits_eight_gpus_of_80_gb(monkeypatch, tokens, ranks, fits):
    monkeypatch.setenv("LD_LIBRARY_PATH", EMULATOR)
    monkeypatch.setenv("EMULATOR_GPUS", "8")
    # Beside what the arrays take, the driver and NCCL need some gigabytes.
    monkeypatch.setenv("EMULATOR_BYTES", "75e9")
    options = ["llama31_8b", "--preset=reference", f"--data={tokens}", "--dry-run"]
    done = launch(OPEN_MPI, *[[*options, "--device=cuda", "--precision=bf16"]] * ranks)
    assert (done.returncode == 0) == fits, done.stderr
    assert re.search(r"closed division" if fits else r"GB .*on the GPU, but only", done.stderr)
