"""Users' modules that hold or use their parameters in unusual ways. All take 16x16 images."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Plain(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.first, self.last = nn.Linear(16 * channels, 8), nn.Linear(8, classes)

    def between(self, hidden):
        return hidden.tanh()

    def forward(self, images):
        return self.last(self.between(self.first(images.mean(3).flatten(1))))


class Steps(Plain):
    """The slope of a step is zero, so no gradient reaches the first layer."""

    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.last.requires_grad_(False).weight.copy_(2 * torch.eye(classes, 8))

    def between(self, hidden):
        return (hidden > 0).float()


class Twice(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.middle = nn.Linear(8, 8)

    def between(self, hidden):
        return self.middle(self.middle(hidden.tanh()).tanh())


class Tied(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.up, self.down = nn.Linear(8, 8), nn.Linear(8, 8)
        self.down.weight = self.up.weight

    def between(self, hidden):
        return self.down(self.up(hidden).tanh()) + self.last.bias.sum()


class Loose(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.gain, self.mix = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.eye(8))
        self.kept_aside = [self.mix]

    def between(self, hidden):
        return (self.gain * hidden @ self.kept_aside[0]).tanh()


class Overwrites(Twice):
    def between(self, hidden):
        hidden += self.middle(hidden)
        return hidden


class Squeezes(Plain):
    def between(self, hidden):
        return hidden.tanh().squeeze()


class Tokens(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.each, self.norm = nn.Linear(4, 4), nn.LayerNorm(4)
        self.attention = nn.MultiheadAttention(4, 2)

    def between(self, hidden):
        tokens = self.norm(self.each(hidden.view(-1, 2, 4).transpose(0, 1)))  # the images are the second axis
        return self.attention(tokens, tokens, tokens)[0].transpose(0, 1).flatten(1)


class Convolutions(nn.Sequential):
    def __init__(self, channels, classes):
        super().__init__(
            *(nn.Conv2d(channels, 4, 3, 2, bias=False), nn.BatchNorm2d(4), nn.Tanh(), nn.Dropout(0.5)),
            *(nn.Conv2d(4, 4, 3, padding="same", groups=2), nn.Conv2d(4, 5, (3, 2), 2, (1, 0), 2), nn.Tanh()),
            *(nn.Flatten(), nn.Linear(45, classes)),
        )


class ThroughNumpy(Plain):
    def between(self, hidden):
        return torch.from_numpy(np.tanh(hidden.numpy()))


class Branches(Plain):
    def between(self, hidden):
        return hidden.tanh() if hidden.abs().max() > 0 else hidden


class AlwaysDrops(Plain):
    def between(self, hidden):
        return functional.dropout(hidden, 0.1)


class MixesImages(Plain):
    def between(self, hidden):
        return hidden - hidden.mean(0)


class Spare(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.spare = nn.Linear(2, 2, bias=False)


class Frozen(Plain):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.requires_grad_(False)
