import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Trainer, weights_in


def block(inputs: int, width: int, stride: int = 1) -> nn.Sequential:
    def unit(inputs: int, stride: int) -> list[nn.Module]:
        # A group for each channel is instance norm, and on a CPU it stays channels-last, unlike InstanceNorm3d.
        convolution = nn.Conv3d(inputs, width, 3, stride, 1, bias=False)
        return [convolution, nn.GroupNorm(width, width), nn.ReLU(inplace=True)]

    return nn.Sequential(*unit(inputs, stride), *unit(width, 1))


class Unet(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        widths = config["widths"]
        self.down = nn.ModuleList(
            [block(1, widths[0]), *(block(*pair, 2) for pair in pairwise(widths))]
        )
        self.upsample = nn.ModuleList(
            nn.ConvTranspose3d(*pair, 2, 2) for pair in pairwise(widths[::-1])
        )
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.output = nn.Conv3d(widths[0], config["classes"], 1)

    def logits(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(x := down(x))
        for upsample, up, skip in zip(self.upsample, self.up, skips[-2::-1]):
            x = up(torch.cat([upsample(x), skip], 1))
        return self.output(x)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        logits = self.logits(x)
        found = logits.softmax(1)[:, 1:].flatten(2)
        truth = functional.one_hot(labels.flatten(1), logits.shape[1])[..., 1:].transpose(1, 2)
        dice = (2 * (found * truth).sum(2) + 1e-6) / (found.sum(2) + truth.sum(2) + 1e-6)
        return (functional.cross_entropy(logits, labels) + 1 - dice.mean()) / 2


def trainer(config: Config) -> Trainer:
    model, batch, patch = Unet(config), config["batch_size"], config["patch"]
    model.to(memory_format=torch.channels_last_3d)

    def draw() -> tuple[Tensor, Tensor]:
        image = torch.randn(batch, *patch, 1).movedim(-1, 1)
        return image, torch.randint(config["classes"], (batch, *patch))

    def evaluator(folder: Path) -> Callable[[], object]:
        sides = np.load(folder / "front_x.npy").shape[1:]
        windows = math.prod(
            max(1, math.floor(side / (window // 2) - 0.5)) for side, window in zip(sides, patch)
        )
        images, weights = torch.randn(windows, *patch, 1).movedim(-1, 1), torch.rand(patch)
        return lambda: (model.logits(images) * weights).sum(0).argmax(0)

    voxels = [batch * math.prod(patch) // 8**level for level in range(len(model.down))]
    parts = [
        (model.down, voxels),
        (model.up[::-1], voxels),
        (model.upsample[::-1], voxels[1:]),
        ([model.output], voxels),
    ]
    multiply_adds = sum(
        weights_in(module) * count
        for modules, counts in parts
        for module, count in zip(modules, counts)
    )
    rate, momentum = config["initial_learning_rate"], config["momentum"]
    optimizer = torch.optim.SGD(model.parameters(), rate, momentum, nesterov=True, fused=True)
    return Trainer(model, draw, optimizer.step, [model], multiply_adds, evaluator)
