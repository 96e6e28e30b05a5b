"""What the models share: the presets, the shape of an update, and LAMB."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
# Those whose folder does not have the benchmark's name.
CRATES = {"llama31_8b": "llama"}

Config = dict[str, Any]


def preset(benchmark: str, name: str) -> Config:
    crate = CRATES.get(benchmark, benchmark)
    config = tomllib.loads((BENCHMARKS / crate / "presets" / f"{name}.toml").read_text())
    config.pop("preset", None)
    return preset(benchmark, config["extends"]) | config if "extends" in config else config


@dataclass
class Trainer:
    # Its `forward` takes a batch and returns the loss.
    model: nn.Module
    draw: Callable[[], tuple[Any, ...]]
    # Applies the gradients.
    step: Callable[[], object]
    # The parts that `torch.compile` can take.
    compilable: list[nn.Module]
    # In the products of one forward pass, done the direct way and without padding.
    multiply_adds: int
    # Given the folder of the mini data, makes an evaluation of the same size.
    evaluator: Callable[[Path], Callable[[], object]]


def weights_in(*modules: nn.Module) -> int:
    return sum(
        weight.numel() for module in modules for weight in module.parameters() if weight.dim() > 1
    )


class Lamb:
    """PyTorch has no LAMB. Its fused AdamW kernel makes the moments and the direction in one pass."""

    def __init__(
        self,
        weights: list[Tensor],
        exempt: list[Tensor],
        config: Config,
        epsilon: float,
        decay: float,
    ) -> None:
        """Those that are exempt get neither decay nor a trust ratio."""
        self.weights, self.config, self.epsilon, self.updates = (
            weights + exempt,
            config,
            epsilon,
            torch.zeros(()),
        )
        # A large model on a CPU goes tensor by tensor, through scratch space that stays in the cache.
        is_large = weights[0].is_cpu and sum(map(torch.numel, weights)) > 1 << 22
        scratch = torch.empty(max(map(torch.numel, weights)) * is_large)
        groups = [([weight], decay) for weight in weights] if is_large else [(weights, decay)]
        self.groups = [
            (
                group,
                rate,
                [
                    scratch[: x.numel()].view_as(x) if is_large and rate else torch.empty_like(x)
                    for x in group
                ],
                [[torch.zeros_like(x) for x in group] for _ in range(2)],
            )
            for group, rate in [*groups, (exempt, 0.0)]
            if group
        ]

    @torch.no_grad()
    def step(self) -> None:
        self.updates += 1
        clip = torch.stack(torch._foreach_norm([x.grad for x in self.weights])).norm().clamp(min=1)
        for weights, decay, directions, moments in self.groups:
            # With a rate of -1, Adam adds its direction to the decay term that it is given as weights.
            if len(weights) == 1:
                torch.mul(weights[0], decay, out=directions[0])
            else:
                torch._foreach_copy_(directions, weights)
                torch._foreach_mul_(directions, decay)
            torch._fused_adamw_(
                directions,
                [x.grad for x in weights],
                *moments,
                [],
                [self.updates] * len(weights),
                lr=-1.0,
                beta1=self.config["beta_1"],
                beta2=self.config["beta_2"],
                weight_decay=0.0,
                eps=self.epsilon,
                amsgrad=False,
                maximize=False,
                grad_scale=clip,
            )
            rate = -self.config["learning_rate"]
            if decay:
                ratios = torch._foreach_div(
                    torch._foreach_norm(weights), torch._foreach_norm(directions)
                )
                torch._foreach_addcmul_(weights, directions, ratios, rate)
            else:
                torch._foreach_add_(weights, directions, alpha=rate)
