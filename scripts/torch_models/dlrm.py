from itertools import pairwise

import torch
from torch import Tensor, nn

from .common import Config, Trainer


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

    def forward(self, dense: Tensor, rows: list[Tensor], labels: Tensor) -> Tensor:
        embedded = self.bottom(dense)
        vectors = torch.stack([embedded, *(table(row) for table, row in zip(self.tables, rows))], 1)
        products = (
            torch.bmm(vectors, vectors.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
        )
        logits = self.top(torch.cat([embedded, products], 1))
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


def trainer(config: Config) -> Trainer:
    model, batch = Dlrm(config), config["batch_size"]

    def draw() -> tuple[Tensor, list[Tensor], Tensor]:
        rows = [torch.randint(count, (batch,)) for count in config["table_rows"]]
        return torch.rand(batch, 13), rows, torch.randint(2, (batch, 1)).float()

    return Trainer(model, draw, torch.optim.SGD(model.parameters(), config["learning_rate"]).step)
