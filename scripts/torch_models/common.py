"""What the models share: the presets, the shape of an update, and LAMB."""

import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"

Config = dict[str, Any]


def preset(benchmark: str, name: str) -> Config:
    config = tomllib.loads((BENCHMARKS / benchmark / "presets" / f"{name}.toml").read_text())
    return preset(benchmark, config["extends"]) | config if "extends" in config else config


@dataclass
class Trainer:
    # Its `forward` takes a batch and returns the loss.
    model: nn.Module
    draw: Callable[[], tuple[Any, ...]]
    # Applies the gradients.
    step: Callable[[], object]


class Lamb:
    """PyTorch has no LAMB. Its fused AdamW kernel makes the moments and the direction in one pass."""

    def __init__(
        self, tensors: Iterable[tuple[Tensor, bool]], config: Config, epsilon: float, decay: float
    ) -> None:
        """Each tensor comes with whether it is exempt from decay and the trust ratio."""
        self.state = [
            (weight, exempt, torch.zeros_like(weight), torch.zeros_like(weight))
            for weight, exempt in tensors
        ]
        self.config, self.epsilon, self.decay, self.updates = (
            config,
            epsilon,
            decay,
            torch.zeros(()),
        )
        self.scratch = torch.empty(max(state[0].numel() for state in self.state))

    @torch.no_grad()
    def step(self) -> None:
        self.updates += 1
        norms = torch._foreach_norm([state[0].grad for state in self.state])
        clip = torch.stack(norms).norm().clamp(min=1)
        for weight, exempt, first, second in self.state:
            # With a rate of -1, Adam adds its direction to the decay term that it is given as weights.
            direction = self.scratch[: weight.numel()].view_as(weight)
            torch.mul(weight, 0 if exempt else self.decay, out=direction)
            torch._fused_adamw_(
                *([tensor] for tensor in (direction, weight.grad, first, second)),
                [],
                [self.updates],
                lr=-1.0,
                beta1=self.config["beta_1"],
                beta2=self.config["beta_2"],
                weight_decay=0.0,
                eps=self.epsilon,
                amsgrad=False,
                maximize=False,
                grad_scale=clip,
            )
            ratio = 1.0 if exempt else (weight.norm() / direction.norm()).item()
            weight.add_(direction, alpha=-self.config["learning_rate"] * ratio)
