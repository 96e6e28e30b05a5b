import json
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from .common import Config, Trainer, weights_in


def mlp(widths: list[int]) -> nn.Sequential:
    return nn.Sequential(
        *(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(inplace=True)))
    )


class Dense(nn.Module):
    """All but the tables, whose sparse gradients `torch.compile` cannot make."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        width, vectors = config["embedding_width"], 1 + len(config["table_rows"])
        below, beside = torch.tril_indices(vectors, vectors, -1)
        self.pairs = below * vectors + beside
        self.bottom = mlp([13, *config["bottom_mlp"], width])
        self.top = mlp([width + len(self.pairs), *config["top_mlp"], 1])[:-1]

    def forward(self, dense: Tensor, rows: Tensor) -> Tensor:
        embedded = self.bottom(dense)
        vectors = torch.cat([embedded[:, None], rows.to(embedded.dtype)], 1)
        products = (
            torch.bmm(vectors, vectors.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
        )
        return self.top(torch.cat([embedded, products], 1))


class Dlrm(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        # One table holds them all, so that there is one lookup and one update.
        self.tables = nn.Embedding(
            sum(config["table_rows"]), config["embedding_width"], sparse=True
        )
        for table in self.tables.weight.data.split(config["table_rows"]):
            table.uniform_(-(len(table) ** -0.5), len(table) ** -0.5)
        self.dense = Dense(config)

    def forward(self, dense: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(
            self.dense(dense, self.tables(rows)), labels
        )


def adapt(config: Config, folder: Path) -> Config:
    return config | {"table_rows": json.loads((folder / "dataset.json").read_text())["table_rows"]}


def trainer(config: Config) -> Trainer:
    model, sizes = Dlrm(config), config["table_rows"]

    def draw(count: int = config["batch_size"]) -> tuple[Tensor, Tensor, Tensor]:
        rows = [torch.randint(*ends, (count,)) for ends in pairwise(accumulate(sizes, initial=0))]
        return torch.rand(count, 13), torch.stack(rows, 1), torch.randint(2, (count, 1)).float()

    def evaluator(folder: Path) -> Callable[[], object]:
        dense, rows, labels = draw(
            json.loads((folder / "dataset.json").read_text())["eval"]["records"]
        )
        batches = list(zip(*(x.split(config["eval_batch_size"]) for x in (dense, rows))))

        def rank_sum() -> Tensor:
            logits = torch.cat([model.dense(dense, model.tables(rows)) for dense, rows in batches])
            return labels.flatten()[logits.flatten().argsort()].cumsum(0).sum()

        return rank_sum

    # The rate does not change the time, and on labels that are noise the presets' own diverge.
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    per_sample = weights_in(model.dense) + len(model.dense.pairs) * config["embedding_width"]
    return Trainer(
        model, draw, optimizer.step, [model.dense], config["batch_size"] * per_sample, evaluator
    )
