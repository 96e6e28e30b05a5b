from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Lamb, Trainer, weights_in

MINI_EVAL_EXAMPLES = 1000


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

    def forward(self, x: Tensor, is_real: Tensor | None) -> Tensor:
        heads = (
            project(x).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in self.projections[:3]
        )
        mixed = functional.scaled_dot_product_attention(
            *heads, is_real, self.dropout.p * self.training
        )
        x = self.norms[0](x + self.dropout(self.projections[3](mixed.transpose(1, 2).flatten(2))))
        return self.norms[1](x + self.feed_forward(x))


class Bert(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["width"]
        self.words, self.segments, self.positions = (
            nn.Embedding(rows, width) for rows in (config["vocabulary"], 2, config["positions"])
        )
        self.norm = nn.Sequential(nn.LayerNorm(width, 1e-12), nn.Dropout(config["dropout"]))
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["layers"]))
        self.transform = nn.Sequential(
            nn.Linear(width, width), nn.GELU("tanh"), nn.LayerNorm(width, 1e-12)
        )
        self.bias = nn.Parameter(torch.zeros(config["vocabulary"]))
        self.next_sentence = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=config["init_deviation"])

    def logits(
        self, words: Tensor, segments: Tensor, is_real: Tensor | None, masked: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = self.norm(
            self.words(words) + self.segments(segments) + self.positions.weight[: words.shape[1]]
        )
        for layer in self.layers:
            x = layer(x, is_real)
        hidden = self.transform(x.flatten(0, 1).index_select(0, masked))
        return functional.linear(hidden, self.words.weight, self.bias), x[:, 0]

    def forward(self, answers: Tensor, is_random: Tensor, *inputs: Tensor) -> Tensor:
        of_words, first = self.logits(*inputs)
        return functional.cross_entropy(of_words, answers) + functional.cross_entropy(
            self.next_sentence(first), is_random
        )


def trainer(config: Config) -> Trainer:
    model, cycle = Bert(config), config["generated_lengths"] or [config["positions"]]

    def lengths_of(count: int) -> list[int]:
        return [cycle[index % len(cycle)] for index in range(count)]

    def predictions(length: int) -> int:
        return min(76, max(1, round(0.15 * length)))

    def draw(count: int = config["batch_size"]) -> tuple[Tensor | None, ...]:
        """Padded to its longest example."""
        lengths = lengths_of(count)
        shape = (count, max(lengths))
        is_real = torch.arange(shape[1]) < torch.tensor(lengths).view(-1, 1, 1, 1)
        masked = torch.tensor(
            [
                row * shape[1] + slot
                for row, length in enumerate(lengths)
                for slot in range(predictions(length))
            ]
        )
        answers, is_random = (
            torch.randint(config["vocabulary"], masked.shape),
            torch.randint(2, (count,)),
        )
        words, segments = torch.randint(config["vocabulary"], shape), torch.randint(2, shape)
        return (
            answers,
            is_random,
            words,
            segments,
            is_real if len(set(lengths)) > 1 else None,
            masked,
        )

    def evaluator(_: Path) -> Callable[[], object]:
        batches = [
            draw(len(part))
            for part in torch.empty(MINI_EVAL_EXAMPLES).split(config["eval_batch_size"])
        ]
        return lambda: [
            (model.logits(*inputs)[0].argmax(1) == answers).sum() for answers, _, *inputs in batches
        ]

    per_token, per_prediction = weights_in(model.layers), weights_in(model.transform, model.words)
    multiply_adds = sum(
        length * (per_token + 2 * config["layers"] * length * config["width"])
        + predictions(length) * per_prediction
        for length in lengths_of(config["batch_size"])
    )
    weights, exempt = ([x for x in model.parameters() if x.dim() == axes] for axes in (2, 1))
    lamb = Lamb(weights, exempt, config, config["epsilon"], config["weight_decay"])
    return Trainer(model, draw, lamb.step, list(model.layers), multiply_adds, evaluator)
