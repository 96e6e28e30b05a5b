"""The machine code that NVRTC makes of the kernels, which the emulator keeps as it is compiled."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

EMULATOR = Path(os.environ["TRAINMARK_EMULATOR"]).resolve()
SOURCE = Path(__file__).resolve().parents[2] / "crates/cuda/kernels"
# CUDA's release, the compute capability and the precision.
ON_H100 = [(13, 90, "bf16"), (12, 90, "bf16"), (13, 90, "f32")]
OTHERS = [(12, 70, "f32"), (13, 75, "f32"), (13, 80, "bf16"), (13, 120, "bf16")]


@functools.cache
def machine_code(release, capability, precision):
    """The instructions of each kernel, by its name."""
    machine = {"EMULATOR_DRIVER": str(1000 * release), "EMULATOR_CAPABILITY": str(capability)}
    options = ["dlrm", "--device=cuda", f"--precision={precision}", "--dry-run"]
    subprocess.run(
        [os.environ["TRAINMARK"], "run", *options],
        env=os.environ | machine | {"LD_LIBRARY_PATH": str(EMULATOR)},
        capture_output=True,
        check=True,
    )
    pattern = f"cubins-{release}/*=sm_{capability}--*BF16={int(precision == 'bf16')}"
    cubin = max(EMULATOR.glob(pattern), key=lambda path: path.stat().st_mtime)
    disassembler = os.environ["TRAINMARK_NVDISASM"]
    listing = subprocess.check_output([disassembler, "--print-code", cubin], text=True)
    parts = re.split(rf"^\s*\.section\s+\.text\.(\w+)_{precision},.*$", listing, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


def kernels_that_store_packs():
    names = set()
    for file in SOURCE.glob("*.cu"):
        for name, body in re.findall(
            r"^KERNEL\((\w+)\)(.*?)^}", file.read_text(), re.MULTILINE | re.DOTALL
        ):
            if re.search(r"\b(store|resize)\(", body):
                names.add(name)
    return names


@pytest.mark.parametrize("target", ON_H100)
def test_whole_packs_are_stored_128_bits_at_a_time(target):
    code = machine_code(*target)
    names = kernels_that_store_packs()
    assert {"take_rows", "instance_norm", "joint_hidden", "class_loss_backward"} <= names
    assert [name for name in names if "STG.E.128" not in code[name]] == []


@pytest.mark.parametrize("target", ON_H100)
def test_no_kernel_spills_to_local_memory(target):
    code = machine_code(*target)
    assert len(code) > 50
    assert [name for name, text in code.items() if re.search(r"\b(STL|LDL)\b", text)] == []


@pytest.mark.parametrize("release", [12, 13])
def test_attention_and_the_interaction_use_tensor_cores(release):
    code = machine_code(release, 90, "bf16")
    flash = [name for name in code if name.startswith("flash_")]
    assert len(flash) == 6
    for name in [*flash, "interact", "interact_backward"]:
        assert "HMMA.16816.F32.BF16" in code[name], name
    for name in flash:
        assert "LDSM" in code[name] and "LDGSTS" in code[name], name
    assert "F2FP.BF16" in code["narrow"]


@pytest.mark.parametrize(("release", "capability", "precision"), OTHERS)
def test_the_kernels_compile_for_old_and_new_gpus(
    trainmark, monkeypatch, release, capability, precision
):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(EMULATOR))
    monkeypatch.setenv("EMULATOR_CAPABILITY", str(capability))
    done = trainmark("run", "dlrm", "--device=cuda", f"--precision={precision}", "--max-steps=0")
    assert f"NVRTC {release}." in done.stdout, done.stderr
