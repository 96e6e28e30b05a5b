import json
import random
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Lamb, Trainer, weights_in

# As in trainmark's generated utterances.
FRAMES_PER_LABEL = 5

# The stacked frames and the labels of each utterance.
Sizes = list[tuple[int, int]]


class Stack(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, layers, dropout=dropout if layers > 1 else 0)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.lstm(x)[0])


class Joint(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Dropout(config["joint_dropout"]),
            nn.Linear(config["joint_width"], config["classes"]),
        )

    def forward(self, encoded: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        """The log-probabilities of blank and of the next label, as [frame, label, utterance, 2]."""
        logits = self.layers(encoded[:, None] + predicted)
        blank = torch.full_like(labels[:1], logits.shape[-1] - 1)
        wanted = torch.stack([blank.expand(len(labels) + 1, -1), torch.cat([labels, blank])], -1)
        return logits.log_softmax(-1).gather(-1, wanted.expand(len(logits), -1, -1, -1))


def transducer_loss(steps: Tensor, ends: Tensor) -> Tensor:
    """`ends` are the last frames and the label counts. A running log-sum-exp takes a whole column of the lattice at once."""
    blanks, emissions = steps.unbind(-1)
    waited = blanks.cumsum(0) - blanks
    reached = [waited[:, 0]]
    for emission, wait in zip(emissions.unbind(1), waited.unbind(1)[1:]):
        reached.append(wait + (reached[-1] + emission - wait).logcumsumexp(0))
    return -(torch.stack(reached, 1) + blanks)[*ends, torch.arange(ends.shape[1])].mean()


class Rnnt(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        encoder, prediction, joint = (
            config[f"{part}_width"] for part in ("encoder", "prediction", "joint")
        )
        inputs = config["feature_bins"] * config["stacked_frames"]
        self.pre = Stack(inputs, encoder, config["pre_layers"], config["encoder_dropout"])
        self.post = Stack(2 * encoder, encoder, config["post_layers"], config["encoder_dropout"])
        self.embedding = nn.Embedding(config["classes"] - 1, prediction)
        self.prediction = Stack(
            prediction, prediction, config["prediction_layers"], config["prediction_dropout"]
        )
        self.from_encoder, self.from_prediction = (
            nn.Linear(encoder, joint),
            nn.Linear(prediction, joint),
        )
        self.joint = Joint(config)

    def encode(self, features: Tensor) -> Tensor:
        x = self.pre(features)
        return self.from_encoder(self.post(torch.cat([x[::2], x[1::2]], 2)))

    def forward(self, features: Tensor, labels: Tensor, ends: Tensor) -> Tensor:
        embedded = functional.pad(self.embedding(labels), (0, 0, 0, 0, 1, 0))
        predicted = self.from_prediction(self.prediction(embedded))
        return transducer_loss(self.joint(self.encode(features), predicted, labels), ends)

    def decode(self, features: Tensor, labels: Tensor, _: Tensor) -> Tensor:
        """The least work of a batched greedy search: a joint for each frame, and a prediction for each label."""
        encoded, state = self.encode(features), None
        for row, frames in zip(labels, encoded.tensor_split(len(labels))):
            output, state = self.prediction.lstm(self.embedding(row)[None], state)
            predicted = self.from_prediction(output[0])
            for frame in frames:
                self.joint.layers(frame + predicted).argmax(1).tolist()
        return encoded


def sizes_in(manifest: Path, config: Config) -> Sizes:
    return [
        (
            -(-entry["files"][0]["trainmark_features_v1"]["frames"] // config["stacked_frames"]),
            len(entry["transcript"].split()),
        )
        for entry in json.loads(manifest.read_text())
    ]


def adapt(config: Config, folder: Path) -> Config:
    sizes, count = sorted(sizes_in(folder / "train.json", config)), config["buckets"]
    return config | {
        "bucketed": [
            sizes[i * len(sizes) // count : (i + 1) * len(sizes) // count] for i in range(count)
        ]
    }


def trainer(config: Config) -> Trainer:
    model, batch, cycle = Rnnt(config), config["batch_size"], config["generated_lengths"]
    generated = [(frames, frames // FRAMES_PER_LABEL) for frames in (cycle * batch)[:batch]]
    weights = list(model.parameters())
    lamb = Lamb(weights, [], config, 1e-9, 1e-3)
    average = [weight.detach().clone() for weight in weights]

    def padded(sizes: Sizes) -> tuple[Tensor, Tensor, Tensor]:
        ends = torch.tensor([((frames - 1) // 2, labels) for frames, labels in sizes]).T
        pairs, labels = ends.amax(1).tolist()
        features = torch.randn(2 * pairs + 2, len(sizes), model.pre.lstm.input_size)
        return features, torch.randint(config["classes"] - 1, (labels, len(sizes))), ends

    def draw() -> tuple[Tensor, Tensor, Tensor]:
        return padded(random.sample(random.choice(config.get("bucketed", [generated])), batch))

    @torch.no_grad()
    def step() -> None:
        lamb.step()
        torch._foreach_lerp_(average, weights, 1 - config["ema_factor"])

    def evaluator(folder: Path) -> Callable[[], object]:
        sizes, count = sorted(sizes_in(folder / "eval.json", config)), config["eval_batch_size"]
        batches = [padded(sizes[start : start + count]) for start in range(0, len(sizes), count)]
        return lambda: [model.decode(*batch) for batch in batches]

    multiply_adds = sum(
        frames * weights_in(model.pre)
        + frames
        // 2
        * (weights_in(model.post, model.from_encoder) + (labels + 1) * weights_in(model.joint))
        + (labels + 1) * weights_in(model.prediction, model.from_prediction)
        for frames, labels in generated
    )
    return Trainer(model, draw, step, [model.joint], multiply_adds, evaluator)
