"""The CUDA path from end to end, on the stand-ins that tests/emulator built into TRAINMARK_EMULATOR."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from launching import OPEN_MPI, PROGRAM, SHORT_RUNS, TWO_COLUMNS, assert_same_update, launch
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


@pytest.mark.parametrize("rows", [5000, 9000])
def test_gpus_agree_with_the_cpu_if_no_table_is_split_or_all_are(rows):
    assert_same_update("dlrm", (3, ["--device=cuda"]), table_rows=[rows] * 10, **TWO_COLUMNS)


def test_cudnn_searches_for_its_algorithms_before_the_clock_starts(monkeypatch):
    monkeypatch.setenv("EMULATOR_REPORT", "1")
    job = [PROGRAM, "run", "unet3d", "--device=cuda", *SHORT_RUNS["unet3d"]]
    both = subprocess.run(job, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False).stdout
    before, on_the_clock = both.split(b'"key": "run_start"')
    assert b"emulator: a search" in before
    assert b"eval_accuracy" in on_the_clock and b"emulator: a search" not in on_the_clock


def test_a_run_in_bf16_reaches_its_target_and_never_drains_the_gpu_in_a_step(
    trainmark, monkeypatch
):
    monkeypatch.setenv("EMULATOR_REPORT", "1")
    # On emulated tensor cores this run would take three minutes.
    monkeypatch.setenv("TRAINMARK_GPU_PLAIN", "interaction")
    options = ["run", "dlrm", "--device=cuda:2", "--precision=bf16", "--seed=1"]
    done = trainmark(*options, "--log=log.txt")
    assert done.returncode == 0 and judge(Path("log.txt"), "training", "1.0.0")[0], done.stderr
    log = Path("log.txt").read_text()
    assert logged(log, "trainmark_build")[0]["kernels"] == "CUDA bf16 (emulated GPU 2)"
    assert logged(log, "peak_gpu_memory_bytes")[0] > 0
    short, longer = (trainmark(*options, f"--max-steps={steps}").stderr for steps in (2, 9))
    assert re.search(r"(\d+) drains", short)[1] == re.search(r"(\d+) drains", longer)[1]


@pytest.mark.parametrize(
    ("machine", "options", "cause"),
    [
        ({"GPUS": 0}, [], "CUDA_ERROR_NO_DEVICE"),
        ({"GPUS": 2}, ["--device=cuda:2"], "there is no cuda:2, as CUDA sees 2 GPUs"),
        ({"DRIVER": 11040}, [], "the driver is for CUDA 11"),
        ({"CAPABILITY": 75}, ["--precision=bf16"], "bf16 needs compute capability 8.0"),
        ({"CAPABILITY": 999}, [], "cannot compile for sm_999"),
        ({"CUBLASLT_MINOR": 7}, [], "lies beside cuBLASLt 13.7.0"),
        ({"BYTES": 1e9}, [], "on the GPU, but only 1.0 GB is free"),
        ({}, ["--kernels=plain"], "on the CPU"),
    ],
)
def test_preflight_names_what_the_gpu_lacks(trainmark, monkeypatch, machine, options, cause):
    set_machine(monkeypatch, **machine)
    device = [] if any("--device" in option for option in options) else ["--device=cuda"]
    done = trainmark("run", "dlrm", *device, *options, refused=True)
    assert cause in done.stderr and not done.stdout


def install(folder, leaving_out=()):
    """A folder with the emulator's libraries, but for those whose names start with any of these."""
    folder.mkdir()
    for present in EMULATOR.glob("lib*"):
        if not present.name.startswith(tuple(leaving_out)):
            (folder / present.name).symlink_to(present)
    return folder


def set_machine(monkeypatch, **machine):
    for name, value in machine.items():
        monkeypatch.setenv(f"EMULATOR_{name}", str(value))


@pytest.mark.parametrize(
    ("library", "ranks"),
    [("libcublas.so", 1), ("libnvrtc.so", 1), ("libcudnn.so.9", 1), ("libnccl.so.2", 2)],
)
def test_preflight_names_a_missing_library(tmp_path, monkeypatch, library, ranks):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install(tmp_path / "lib", [library])))
    done = launch(OPEN_MPI, *[["unet3d", "--device=cuda"]] * ranks)
    assert done.returncode == 2 and re.search(rf"{library}[.\d]*\) cannot be loaded", done.stderr)


def test_a_library_that_lacks_a_function_is_refused(trainmark, tmp_path, monkeypatch):
    folder = install(tmp_path / "lib", ["libcudnn"])
    (folder / "libcudnn.so.9").symlink_to(EMULATOR / "libnccl.so.2")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    done = trainmark("run", "unet3d", "--device=cuda", refused=True)
    assert "libcudnn.so.9 lacks the function cudnnGetVersion" in done.stderr


def libraries_of_a_run(trainmark):
    done = trainmark("run", "dlrm", "--device=cuda", "--max-steps=1")
    assert "after 1 step" in done.stderr, done.stderr
    return logged(done.stdout, "trainmark_gpu_libraries")[0]


def test_libraries_come_from_one_installation_and_never_by_an_unversioned_name(
    trainmark, tmp_path, monkeypatch
):
    stray = tmp_path / "stray"
    stray.mkdir()
    for name in ("libcuda.so", "libcublas.so", "libcublas.so.13", "libnvrtc.so"):
        (stray / name).symlink_to(EMULATOR / "libnccl.so.2")
    whole = install(tmp_path / "whole")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{stray}:{whole}")
    libraries = libraries_of_a_run(trainmark)
    assert f"cuBLAS 13.1.0 ({whole}/libcublas.so.13)" in libraries and "stray" not in libraries


@pytest.mark.parametrize(
    ("machine", "missing"),
    [
        ({"DRIVER": 12040}, []),
        ({"CAPABILITY": 70}, []),
        ({"CAPABILITY": 61}, []),
        ({}, ["libnvrtc.so.13"]),
    ],
)
def test_cuda_12_is_taken_where_13_cannot_work(trainmark, tmp_path, monkeypatch, machine, missing):
    set_machine(monkeypatch, **machine)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install(tmp_path / "lib", missing)))
    libraries = libraries_of_a_run(trainmark)
    assert "NVRTC 12.9" in libraries and "cuBLAS 12." in libraries


@pytest.mark.parametrize(
    ("machine", "missing", "cause"),
    [
        ({"DRIVER": 12000}, ["libnvrtc.so.12"], "the driver is too old for CUDA 13, and NVRTC"),
        ({"CAPABILITY": 70}, ["libnvrtc.so.12"], "CUDA 13 does not support compute capability 7.0"),
        ({"CAPABILITY": 70, "CUDNN": 91100}, [], "install cuDNN 9.10 for CUDA 12"),
        ({"DRIVER": 12040, "CUDNN_CUDA": 13000}, [], "the driver is too old for cuDNN 9.10.0"),
    ],
)
def test_versions_that_do_not_fit_are_refused(
    trainmark, tmp_path, monkeypatch, machine, missing, cause
):
    set_machine(monkeypatch, **machine)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(install(tmp_path / "lib", missing)))
    assert cause in trainmark("run", "unet3d", "--device=cuda", refused=True).stderr


def test_a_convolution_that_cudnn_refuses_gets_our_own_kernel_and_a_warning(monkeypatch):
    set_machine(monkeypatch, CUDNN_REFUSES=2)
    done = assert_same_update("unet3d", (1, ["--device=cuda"]))
    assert "warning: a very slow kernel stands in for cuDNN" in done.stderr
    assert "emulated reason" in logged(done.stdout, "trainmark_gpu_warning")[0]


def test_preflight_turns_off_a_fast_kernel_that_is_wrong(trainmark, monkeypatch):
    options = ["run", "bert", "--device=cuda", "--precision=bf16", "--max-steps=0"]
    assert "wrong numbers" not in trainmark(*options).stderr
    set_machine(monkeypatch, WRONG_LAYOUT=1)
    assert "the fast attention kernels give wrong numbers" in trainmark(*options).stderr
    monkeypatch.setenv("TRAINMARK_GPU_PLAIN", "attention")
    assert "wrong numbers" not in trainmark(*options).stderr
    monkeypatch.setenv("TRAINMARK_GPU_PLAIN", "atention")
    assert "`atention`, which is no fast path" in trainmark(*options, refused=True).stderr


def test_sums_after_the_backward_pass_make_the_same_update(monkeypatch):
    monkeypatch.setenv("TRAINMARK_GPU_PLAIN", "overlap")
    assert_same_update("llama31_8b", (2, ["--device=cuda"]))


def test_nccl_gets_one_id_and_is_closed_and_one_visible_gpu_is_warned_of(monkeypatch):
    set_machine(monkeypatch, REPORT=1, GPUS=1)
    done = launch(OPEN_MPI, *[["dlrm", "--device=cuda", "--max-steps=1"]] * 2)
    assert done.stderr.count("NCCL made an id") == 1 and done.stderr.count("NCCL destroyed") == 2
    assert "warning: each rank sees only one GPU" in done.stderr


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({}, "a collective between the GPUs has not ended in 3 s"),
        ({"NETWORK_FAULT": 1}, "network error: emulated reason"),
    ],
)
def test_a_collective_that_hangs_aborts_the_run(monkeypatch, machine, cause):
    set_machine(monkeypatch, HANGING_COLLECTIVE=20, **machine)
    done = launch(OPEN_MPI, *[["dlrm", "--device=cuda", "--rank-timeout=3"]] * 2)
    assert done.returncode != 0 and cause in done.stderr, done.stderr
    assert '"success"' not in done.stdout


def test_a_failed_launch_or_a_last_loss_that_is_not_finite_aborts(trainmark, monkeypatch):
    diverging = settings(learning_rate=1e30, warmup_steps=0)
    done = trainmark("run", "dlrm", "--device=cuda", *diverging, "--max-steps=2", "--save=weights")
    assert "the loss is NaN after 2 steps" in done.stderr and not Path("weights").exists()
    monkeypatch.setenv("EMULATOR_FAILING_LAUNCH", "100")
    done = trainmark("run", "dlrm", "--device=cuda")
    assert done.returncode == 1 and "CUDA_ERROR_LAUNCH_FAILED" in done.stderr
    assert '"aborted"' in done.stdout and "RESULT" not in done.stdout
