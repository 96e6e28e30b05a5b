"""The update that `trainmark probe` times, in eager PyTorch. Prints the same JSON fields."""

import argparse
import json
import math
import resource
import statistics
import time

import torch
from torch_models import bert, dlrm, rnnt, unet3d
from torch_models.common import preset

TRAINERS = {
    "bert": bert.trainer,
    "dlrm": dlrm.trainer,
    "rnnt": rnnt.trainer,
    "unet3d": unet3d.trainer,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=TRAINERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    trainer = TRAINERS[arguments.benchmark](preset(arguments.benchmark, "probe"))
    seconds = []
    for _ in range(1 + arguments.steps):
        batch = trainer.draw()
        start = time.perf_counter()
        loss = trainer.model(*batch)
        loss.backward()
        trainer.step()
        trainer.model.zero_grad()
        seconds.append(time.perf_counter() - start)
        if not math.isfinite(loss.item()):
            raise SystemExit(f"the loss is {loss.item()}")
    report = {
        "step_seconds": statistics.median(seconds[1:]),
        "peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        "parameters": sum(weight.numel() for weight in trainer.model.parameters()),
        "version": torch.__version__,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
