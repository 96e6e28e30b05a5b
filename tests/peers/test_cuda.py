"""The CUDA path from end to end, on the stand-ins that tests/emulator built into TRAINMARK_EMULATOR."""

import os
import re
from pathlib import Path

import pytest
from launching import OPEN_MPI, SHORT_RUNS, assert_same_update, launch
from official import judge
from own_logs import logged, settings

pytestmark = pytest.mark.usefixtures("in_scratch")
EMULATOR = Path(os.environ["TRAINMARK_EMULATOR"]).resolve()


@pytest.fixture(autouse=True)
def emulated(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(EMULATOR))


@pytest.mark.parametrize("benchmark", SHORT_RUNS)
def test_gpus_make_the_update_that_the_cpu_makes(benchmark):
    on_gpus = (3 if benchmark == "dlrm" else 2, ["--device=cuda"])
    assert_same_update(benchmark, on_gpus)


def test_a_run_in_bf16_reaches_its_target_and_never_drains_the_gpu_in_a_step(
    trainmark, monkeypatch
):
    monkeypatch.setenv("EMULATOR_REPORT", "1")
    options = ["run", "dlrm", "--device=cuda:2", "--precision=bf16", "--seed=1"]
    done = trainmark(*options, "--log=log.txt")
    assert done.returncode == 0 and judge(Path("log.txt"), "training", "1.0.0")[0], done.stderr
    log = Path("log.txt").read_text()
    assert logged(log, "trainmark_build")[0]["kernels"] == "CUDA bf16 (emulated GPU 2)"
    assert logged(log, "peak_gpu_memory_bytes")[0] > 0
    # One to start the clock, and one to stop it.
    assert re.search(r"\d{3} launches, 2 drains", trainmark(*options, "--max-steps=9").stderr)


@pytest.mark.parametrize(
    ("machine", "options", "cause"),
    [
        ({"GPUS": 0}, [], "CUDA_ERROR_NO_DEVICE"),
        ({"GPUS": 2}, ["--device=cuda:2"], "there is no cuda:2, as CUDA sees 2 GPUs"),
        ({"DRIVER": 11040}, [], "the driver is for CUDA 11"),
        ({"CAPABILITY": 75}, ["--precision=bf16"], "bf16 needs compute capability 8.0"),
        ({"CAPABILITY": 999}, [], "NVRTC cannot compile for sm_999"),
        ({"BYTES": 1e9}, [], "on the GPU, but only 1.0 GB is free"),
        ({}, ["--kernels=plain"], "on the CPU"),
    ],
)
def test_preflight_names_what_the_gpu_lacks(trainmark, monkeypatch, machine, options, cause):
    for name, value in machine.items():
        monkeypatch.setenv(f"EMULATOR_{name}", str(value))
    device = [] if any("--device" in option for option in options) else ["--device=cuda"]
    done = trainmark("run", "dlrm", *device, *options, refused=True)
    assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("library", "ranks"),
    [("libcublas.so.13", 1), ("libnvrtc.so.13", 1), ("libcudnn.so.9", 1), ("libnccl.so.2", 2)],
)
def test_preflight_names_a_missing_library(tmp_path, monkeypatch, library, ranks):
    for present in EMULATOR.glob("lib*"):
        if not present.name.startswith(library):
            (tmp_path / present.name).symlink_to(present)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    done = launch(OPEN_MPI, *[["unet3d", "--device=cuda"]] * ranks)
    assert done.returncode == 2 and f"({library}), which cannot be loaded" in done.stderr


def test_a_failed_launch_or_a_last_loss_that_is_not_finite_aborts(trainmark, monkeypatch):
    diverging = settings(learning_rate=1e30, warmup_steps=0)
    done = trainmark("run", "dlrm", "--device=cuda", *diverging, "--max-steps=2", "--save=weights")
    assert "the loss is NaN after 2 steps" in done.stderr and not Path("weights").exists()
    monkeypatch.setenv("EMULATOR_FAILING_LAUNCH", "50")
    done = trainmark("run", "dlrm", "--device=cuda")
    assert done.returncode == 1 and "CUDA_ERROR_LAUNCH_FAILED" in done.stderr
    assert '"aborted"' in done.stdout and "RESULT" not in done.stdout
