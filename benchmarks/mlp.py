"""The paper's MLP over ten folds, beside an eager torch loop from the same starting weights."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from benchmarks.measure import Measurement, timed
from evolab.learners.mlp.mlp import MLP

FOLDS, STEPS, RATE = 10, 1000, 0.1
Fold = tuple[np.ndarray, np.ndarray]


def folds() -> list[Fold]:
    """Ten ways to leave 20 out of 100 blotchy 121x121 pictures."""
    coarse = np.random.default_rng(0).integers(0, 256, (100, 11, 11, 1), dtype=np.uint8)
    images, labels = coarse.repeat(11, 1).repeat(11, 2), np.arange(100) % 10
    kept = [np.roll(np.arange(100), 10 * fold)[:80] for fold in range(FOLDS)]
    return [(images[rows], labels[rows]) for rows in kept]


def with_evolab(fold: Fold, steps: int = STEPS) -> MLP:
    return MLP(steps=steps, learning_rate=RATE, device="cpu", random_state=0).fit(*fold)


def with_eager_loop(fold: Fold, start: dict[str, np.ndarray], steps: int = STEPS) -> float:
    inputs = functional.max_pool2d(torch.from_numpy(fold[0][..., 0]) / 255, 3).flatten(1)
    labels = torch.from_numpy(fold[1])
    layers = [nn.Linear(*start[name].shape[::-1]) for name in ("weight0", "weight1")]
    for number, layer in enumerate(layers):
        layer.load_state_dict({kind: torch.tensor(start[f"{kind}{number}"]).squeeze() for kind in ("weight", "bias")})
    network = nn.Sequential(layers[0], nn.Sigmoid(), layers[1])
    optimiser = torch.optim.SGD(network.parameters(), RATE, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        functional.cross_entropy(network(inputs), labels).backward()
        optimiser.step()
    return functional.cross_entropy(network(inputs), labels).item()


def run() -> list[Measurement]:
    data = folds()
    start = with_evolab(data[0], steps=0).weights_
    with_eager_loop(data[0], start, steps=2)
    seconds, losses = timed(lambda: [with_evolab(fold).tables_["training"]["train_loss"][-1] for fold in data], 2)
    peer_seconds, peer_losses = timed(lambda: [with_eager_loop(fold, start) for fold in data], 2)
    quality = f"final training loss {np.mean(losses):.4f} against {np.mean(peer_losses):.4f}"
    as_good = np.mean(losses) < 1.01 * np.mean(peer_losses)
    job = "The paper's MLP, 1,000 steps, ten folds, CPU"
    return [Measurement(job, seconds, "an eager torch loop", peer_seconds, "4x", quality, as_good)]
