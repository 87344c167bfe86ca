"""CIFAR-10 to 94% on a GPU: `fit` and `score`, from images in the host's memory."""

import numpy as np
import torch

import evolab
from benchmarks.measure import Measurement, captures, devices, timed

JOB, TARGET, ACCURACY = "CIFAR-10 to 94% on CUDA, recipe `airbench`", "10 s", 0.94


def to_94(device: str = "cuda", **reading: int) -> Measurement:
    if device not in devices():
        return Measurement(JOB, None, target=TARGET)
    data = evolab.load("cifar10", **reading)
    training, test = ((np.array(data.images[data.split == p]), data.labels[data.split == p]) for p in ("train", "test"))
    model = evolab.learner("cnn", architecture="airbench", recipe="airbench", flip_average=True, random_state=0)
    torch.zeros(1, device=device)  # starts the driver
    with captures() as captured:
        seconds, accuracy = timed(lambda: model.set_params(device=device).fit(*training).score(*test))
    return Measurement(JOB, seconds, "", None, TARGET, f"accuracy {accuracy:.2%}", accuracy >= ACCURACY, sum(captured))


def run() -> list[Measurement]:
    return [to_94()]
