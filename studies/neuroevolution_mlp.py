"""The network that "neuroevolution" evolves on MNIST, as a module that "cnn" can train by gradient descent."""

from torch import nn


def perceptron(channels: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(28 * 28 * channels, 128), nn.ReLU(), nn.Linear(128, classes))
