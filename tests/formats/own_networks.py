"""A user's modules, which stored models name by import path."""

from torch import nn


class Logits(nn.Sequential):
    def __init__(self, channels, classes):
        super().__init__(nn.Conv2d(channels, 2, 3, 2), nn.Tanh(), nn.Flatten(), nn.LazyLinear(classes))


class EndsInSoftmax(Logits):
    def __init__(self, channels, classes):
        super().__init__(channels, classes)
        self.append(nn.Softmax(1))
