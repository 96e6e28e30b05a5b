"""The updates that `trainmark probe` times, in PyTorch, or with --like a whole mini run. Prints JSON.

Inputs are generated, with the shapes of trainmark's. Making them, compiling and a first update are not timed.
"""

import argparse
import json
import math
import resource
import statistics
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch_models import bert, dlrm, llama, rnnt, unet3d
from torch_models.common import Trainer, preset

TRAINERS = {
    "bert": bert.trainer,
    "dlrm": dlrm.trainer,
    "llama31_8b": llama.trainer,
    "rnnt": rnnt.trainer,
    "unet3d": unet3d.trainer,
}
# For those whose shapes follow from the data.
ADAPTERS = {"dlrm": dlrm.adapt, "rnnt": rnnt.adapt}


def update(trainer: Trainer, batch: tuple[Any, ...], device: str, in_bf16: bool) -> float:
    """Returns its seconds."""
    if device == "cuda":
        torch.cuda.synchronize()
    start = time.perf_counter()
    with torch.autocast(device, torch.bfloat16, enabled=in_bf16):
        loss = trainer.model(*batch)
    loss.backward()
    trainer.step()
    trainer.model.zero_grad()
    # On a GPU this also waits for the update.
    if not math.isfinite(loss.item()):
        raise SystemExit(f"the loss is {loss.item()}")
    return time.perf_counter() - start


def evaluation(trainer: Trainer, evaluate: Callable[[], object]) -> float:
    start = time.perf_counter()
    with torch.no_grad():
        trainer.model.eval()
        evaluate()
        trainer.model.train()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=TRAINERS)
    parser.add_argument("--like", type=Path, metavar="DIR", help="the mini preset's unpacked data")
    parser.add_argument("--evaluations", type=int, default=0, help="with --like")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    config = preset(arguments.benchmark, "mini" if arguments.like else "probe") | tomllib.loads(
        "\n".join(arguments.set)
    )
    if arguments.like and arguments.benchmark in ADAPTERS:
        config = ADAPTERS[arguments.benchmark](config, arguments.like)
    with torch.device(arguments.device):
        trainer = TRAINERS[arguments.benchmark](config)
        batches = [trainer.draw() for _ in range(1 + min(arguments.steps, 200))]
    for module in trainer.compilable if arguments.compile else []:
        module.compile(dynamic="bucketed" in config)
    options = arguments.device, arguments.precision == "bf16"
    # Shapes vary in a mini run, and each kind may need compiling.
    for batch in batches[: 50 if arguments.like else 1]:
        update(trainer, batch, *options)
    seconds = [
        update(trainer, batches[(1 + step) % len(batches)], *options)
        for step in range(arguments.steps)
    ]
    evaluations = []
    if arguments.like:
        evaluate = trainer.evaluator(arguments.like)
        evaluations = [evaluation(trainer, evaluate) for _ in range(1 + arguments.evaluations)][1:]
    report = {
        "step_seconds": statistics.median(seconds),
        "run_seconds": sum(seconds + evaluations),
        "operations_per_step": 6 * trainer.multiply_adds,
        "peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "peak_gpu_memory_bytes": torch.cuda.max_memory_reserved()
        if arguments.device == "cuda"
        else None,
        "parameters": sum(weight.numel() for weight in trainer.model.parameters()),
        "version": torch.__version__,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
