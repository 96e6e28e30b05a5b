"""The update that `trainmark probe` times, in eager PyTorch. Prints the same JSON fields."""

import argparse
import json
import resource
import statistics
import time
import tomllib
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

BENCHMARKS = Path(__file__).resolve().parent.parent / "benchmarks"

Config = dict[str, Any]
# Draws a batch, off the clock, and returns the update to time.
Trainer = Callable[[], Callable[[], float]]


def preset(benchmark: str, name: str) -> Config:
    config = tomllib.loads((BENCHMARKS / benchmark / "presets" / f"{name}.toml").read_text())
    return preset(benchmark, config["extends"]) | config if "extends" in config else config


def mlp(widths: list[int]) -> nn.Sequential:
    return nn.Sequential(
        *(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True)))
    )


class Dlrm(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, vectors = config["embedding_width"], 1 + len(config["table_rows"])
        self.tables = nn.ModuleList(
            nn.Embedding(rows, width, sparse=True) for rows in config["table_rows"]
        )
        for table in self.tables:
            nn.init.uniform_(
                table.weight, -(table.num_embeddings**-0.5), table.num_embeddings**-0.5
            )
        below, beside = torch.tril_indices(vectors, vectors, -1)
        self.pairs = below * vectors + beside
        self.bottom = mlp([13, *config["bottom_mlp"], width])
        self.top = mlp([width + len(self.pairs), *config["top_mlp"], 1])[:-1]

    def forward(self, dense: Tensor, rows: list[Tensor]) -> Tensor:
        embedded = self.bottom(dense)
        vectors = torch.stack([embedded, *(table(row) for table, row in zip(self.tables, rows))], 1)
        products = (
            torch.bmm(vectors, vectors.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
        )
        return self.top(torch.cat([embedded, products], 1))


def dlrm(config: Config) -> Trainer:
    model, batch = Dlrm(config), config["batch_size"]
    optimizer = torch.optim.SGD(model.parameters(), lr=config["learning_rate"])

    def draw() -> Callable[[], float]:
        dense, labels = torch.rand(batch, 13), torch.randint(2, (batch, 1)).float()
        rows = [torch.randint(count, (batch,)) for count in config["table_rows"]]
        return lambda: update(
            nn.functional.binary_cross_entropy_with_logits(model(dense, rows), labels)
        )

    def update(loss: Tensor) -> float:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return draw


TRAINERS = {"dlrm": dlrm}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=TRAINERS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    draw = TRAINERS[arguments.benchmark](preset(arguments.benchmark, "probe"))
    seconds = []
    for _ in range(1 + arguments.steps):
        update = draw()
        start = time.perf_counter()
        update()
        seconds.append(time.perf_counter() - start)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        json.dumps(
            {
                "step_seconds": statistics.median(seconds[1:]),
                "peak_memory_bytes": peak,
                "version": torch.__version__,
            }
        )
    )


if __name__ == "__main__":
    main()
