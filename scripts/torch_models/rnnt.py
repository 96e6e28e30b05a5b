import torch
from torch import Tensor, nn
from torch.nn import functional

from .common import Config, Lamb, Trainer

# As in trainmark's generated utterances.
FRAMES, LABELS = 200, 40


class Stack(nn.Module):
    def __init__(self, inputs: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, layers, dropout=dropout if layers > 1 else 0)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.lstm(x)[0])


def transducer_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Of logits [frame, label, utterance, class]. A running log-sum-exp takes a whole column of the lattice at once."""
    blank = torch.full_like(labels[:1], logits.shape[-1] - 1)
    wanted = torch.stack([blank.expand(len(labels) + 1, -1), torch.cat([labels, blank])], -1)
    steps = logits.log_softmax(-1).gather(-1, wanted.expand(len(logits), -1, -1, -1))
    blanks, emissions = steps.unbind(-1)
    waited = blanks.cumsum(0) - blanks
    reached = waited[:, 0]
    for emission, wait in zip(emissions.unbind(1), waited.unbind(1)[1:]):
        reached = wait + (reached + emission - wait).logcumsumexp(0)
    return -(reached[-1] + blanks[-1, -1]).mean()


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
        self.joint = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Dropout(config["joint_dropout"]),
            nn.Linear(joint, config["classes"]),
        )

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        x = self.pre(features)
        encoded = self.from_encoder(self.post(torch.cat([x[::2], x[1::2]], 2)))
        embedded = functional.pad(self.embedding(labels), (0, 0, 0, 0, 1, 0))
        predicted = self.from_prediction(self.prediction(embedded))
        return transducer_loss(self.joint(encoded[:, None] + predicted), labels)


def trainer(config: Config) -> Trainer:
    model, batch = Rnnt(config), config["batch_size"]
    weights = list(model.parameters())
    lamb = Lamb(((weight, False) for weight in weights), config, 1e-9, 1e-3)
    average = [weight.detach().clone() for weight in weights]

    def draw() -> tuple[Tensor, Tensor]:
        features = torch.randn(FRAMES, batch, model.pre.lstm.input_size)
        return features, torch.randint(config["classes"] - 1, (LABELS, batch))

    @torch.no_grad()
    def step() -> None:
        lamb.step()
        torch._foreach_lerp_(average, weights, 1 - config["ema_factor"])

    return Trainer(model, draw, step)
