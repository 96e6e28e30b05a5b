import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Trainer, weights_in


def rotate(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["width"]
        self.head_width = width // config["heads"]
        key_width = self.head_width * config["key_value_heads"]
        self.attention_norm = nn.RMSNorm(width, config["norm_epsilon"])
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, key_width, bias=False)
        self.value = nn.Linear(width, key_width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.feed_forward_norm = nn.RMSNorm(width, config["norm_epsilon"])
        self.gate = nn.Linear(width, config["feed_forward"], bias=False)
        self.up = nn.Linear(width, config["feed_forward"], bias=False)
        self.down = nn.Linear(config["feed_forward"], width, bias=False)

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (-1, self.head_width)).transpose(1, 2)

    def forward(self, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        normed = self.attention_norm(x)
        context = functional.scaled_dot_product_attention(
            rotate(self.by_head(self.query(normed)), cosines, sines),
            rotate(self.by_head(self.key(normed)), cosines, sines),
            self.by_head(self.value(normed)),
            is_causal=True,
            enable_gqa=True,
        )
        x = x + self.output(context.transpose(1, 2).flatten(2))
        normed = self.feed_forward_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["width"]
        self.embeddings = nn.Embedding(config["vocabulary"], width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["layers"]))
        self.norm = nn.RMSNorm(width, config["norm_epsilon"])
        self.head = nn.Linear(width, config["vocabulary"], bias=False)
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.02)

        head_width = width // config["heads"]
        frequencies = config["rotary_base"] ** (-torch.arange(0, head_width, 2) / head_width)
        kept = ((8192 * frequencies / math.tau - 1) / 3).clamp(0, 1)
        frequencies *= kept + (1 - kept) / config["rotary_scaling"]
        angles = torch.outer(torch.arange(config["sequence_length"]), frequencies)
        self.cosines = angles.cos()
        self.sines = angles.sin()

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        x = self.embeddings(inputs)
        for layer in self.layers:
            x = layer(x, self.cosines.to(x.dtype), self.sines.to(x.dtype))
        return functional.cross_entropy(self.head(self.norm(x)).flatten(0, 1), targets.flatten())


def trainer(config: Config) -> Trainer:
    """It takes each batch in one pass, without micro-batches."""
    model = Llama(config)
    length = config["sequence_length"]

    def draw(count: int = config["batch_size"]) -> tuple[Tensor, Tensor]:
        tokens = torch.randint(config["vocabulary"], (count, length + 1))
        return tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous()

    def evaluator(_: Path) -> Callable[[], object]:
        parts = torch.empty(config["eval_samples"]).split(config["batch_size"])
        batches = [draw(len(part)) for part in parts]
        return lambda: [model(*batch).item() for batch in batches]

    groups = [
        {"params": [x for x in model.parameters() if x.dim() == 2], "weight_decay": 0.1},
        {"params": [x for x in model.parameters() if x.dim() == 1], "weight_decay": 0.0},
    ]
    adamw = torch.optim.AdamW(groups, config["learning_rate"], (0.9, 0.95), 1e-5, fused=True)

    def step() -> None:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        adamw.step()

    # A causal mask hides half of each of attention's two products.
    per_token = weights_in(model.layers, model.head) + config["layers"] * length * config["width"]
    multiply_adds = config["batch_size"] * length * per_token
    return Trainer(model, draw, step, [model], multiply_adds, evaluator)
