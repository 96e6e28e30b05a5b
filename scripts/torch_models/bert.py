import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Lamb, Trainer


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner = config["width"], config["feed_forward"]
        self.heads, self.dropout = config["heads"], nn.Dropout(config["dropout"])
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, inner), nn.GELU("tanh"), nn.Linear(inner, width), self.dropout
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width, 1e-12) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        heads = (
            project(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in self.projections[:3]
        )
        mixed = functional.scaled_dot_product_attention(*heads, dropout_p=self.dropout.p)
        x = self.norms[0](x + self.dropout(self.projections[3](mixed.transpose(1, 2).flatten(2))))
        return self.norms[1](x + self.feed_forward(x))


class Bert(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["width"]
        self.words, self.segments, self.positions = (
            nn.Embedding(rows, width) for rows in (config["vocabulary"], 2, config["positions"])
        )
        self.encoder = nn.Sequential(
            nn.LayerNorm(width, 1e-12),
            nn.Dropout(config["dropout"]),
            *(Layer(config) for _ in range(config["layers"])),
        )
        self.transform = nn.Sequential(
            nn.Linear(width, width), nn.GELU("tanh"), nn.LayerNorm(width, 1e-12)
        )
        self.bias = nn.Parameter(torch.zeros(config["vocabulary"]))
        self.next_sentence = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=config["init_deviation"])

    def forward(
        self, words: Tensor, segments: Tensor, masked: Tensor, answers: Tensor, is_random: Tensor
    ) -> Tensor:
        x = self.encoder(self.words(words) + self.segments(segments) + self.positions.weight)
        hidden = self.transform(x[:, masked].flatten(0, 1))
        of_words = functional.cross_entropy(
            functional.linear(hidden, self.words.weight, self.bias), answers
        )
        return of_words + functional.cross_entropy(self.next_sentence(x[:, 0]), is_random)


def trainer(config: Config) -> Trainer:
    model, batch, length = Bert(config), config["batch_size"], config["positions"]
    predictions = int(0.15 * length)

    def draw() -> tuple[Tensor, ...]:
        return (
            torch.randint(config["vocabulary"], (batch, length)),
            torch.randint(2, (batch, length)),
            torch.randperm(length)[:predictions],
            torch.randint(config["vocabulary"], (batch * predictions,)),
            torch.randint(2, (batch,)),
        )

    tensors = ((weight, weight.dim() == 1) for weight in model.parameters())
    return Trainer(
        model, draw, Lamb(tensors, config, config["epsilon"], config["weight_decay"]).step
    )
