"""Five folds of three heads on a frozen backbone, from an empty feature cache, against a plain training loop."""

import os
import tempfile
from functools import partial
from unittest import mock

import numpy as np
import timm
import torch
from torch import nn

from benchmarks.measure import Measurement, devices, timed
from evolab.data.load import load
from evolab.data.splits import Partition, stratified_folds
from evolab.errors import UnavailableError
from evolab.learners.backbone_features import has_bfloat16
from evolab.learners.transfer import Transfer
from evolab.nets.backbone_weights import locate

BACKBONE = "resnet18.a1_in1k"
RATES = (0.001, 0.003, 0.01)  # one head each
EPOCHS = 10  # a third of the default; the loop's time grows with it, and evolab's hardly does
BATCH = 32


def ours(images: np.ndarray, labels: np.ndarray, folds: list[Partition], device: str) -> float:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, EVOLAB_CACHE=cache):
        head = partial(Transfer, BACKBONE, head="paper", augment=False, epochs=EPOCHS, device=device, random_state=0)
        scores = [
            head(learning_rate=rate).fit(images[train], labels[train]).score(images[test], labels[test])
            for rate in RATES
            for train, test in folds
        ]
    return float(np.mean(scores))


def peer(images: np.ndarray, labels: np.ndarray, folds: list[Partition], device: str) -> float:
    """The backbone is loaded once and runs without gradients, channels last, in bfloat16 where that is faster."""
    torch.manual_seed(0)
    source = {"file": str(locate(BACKBONE).weights)}
    backbone = timm.create_model(BACKBONE, pretrained=True, num_classes=0, pretrained_cfg_overlay=source)
    backbone = backbone.eval().to(device, memory_format=torch.channels_last)
    mean, std = (torch.tensor(backbone.pretrained_cfg[name]) for name in ("mean", "std"))
    inputs = ((torch.tensor(images) / 255 - mean) / std).permute(0, 3, 1, 2).to(device)
    targets = torch.tensor(labels, dtype=torch.int64, device=device)

    def features(rows: torch.Tensor) -> torch.Tensor:
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device)):
            return backbone(inputs[rows].contiguous(memory_format=torch.channels_last)).float()

    scores = []
    for rate in RATES:
        for train, test in (map(torch.from_numpy, fold) for fold in folds):
            head = nn.Sequential(nn.Dropout(0.2), nn.Linear(backbone.num_features, int(labels.max()) + 1)).to(device)
            optimizer = torch.optim.Adam(head.parameters(), rate)
            for _ in range(EPOCHS):
                for rows in train[torch.randperm(len(train))].split(BATCH):
                    optimizer.zero_grad()
                    nn.functional.cross_entropy(head(features(rows)), targets[rows]).backward()
                    optimizer.step()
            scores.append((head.eval()(features(test)).argmax(1) == targets[test]).float().mean().item())
    return float(np.mean(scores))


def run() -> list[Measurement]:
    job, rival = f"5-fold transfer study, three heads, 100 photos, {EPOCHS} epochs", "a frozen timm model in a loop"
    try:
        data = load("dogs10", 224, per_class=10)
        locate(BACKBONE)  # neither side is timed on the download
    except UnavailableError as error:
        return [Measurement(job, None, rival, None, "20x", str(error))]
    images, labels = np.array(data.images), np.array(data.labels)
    folds = stratified_folds(labels, None, 5, seed=0)
    measurements = []
    for device in devices():
        seconds, accuracy = timed(partial(ours, images, labels, folds, device))
        peer_seconds, peer_accuracy = timed(partial(peer, images, labels, folds, device))
        quality = f"accuracy {accuracy:.1%} against {peer_accuracy:.1%}"
        measurements.append(Measurement(f"{job}, {device}", seconds, rival, peer_seconds, "20x", quality))
    return measurements
