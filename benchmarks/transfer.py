"""Five folds of three heads on a frozen backbone, from an empty feature cache, against a plain training loop."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import tomli_w
import torch
from torch import nn

from benchmarks.measure import Measurement, devices, timed
from benchmarks.processes import evolab
from evolab.backbones.frozen import has_bfloat16
from evolab.backbones.weights import locate_weights
from evolab.data.load import load
from evolab.data.splits import Partition, stratified_folds
from evolab.errors import UnavailableError
from evolab.nets.recipes import RECIPES

BACKBONE = "resnet18.a1_in1k"
DATA = {"size": 224, "per_class": 10}
RATES = (0.001, 0.003, 0.01)  # one head each
EPOCHS, BATCH = RECIPES["transfer_paper"].epochs, RECIPES["transfer_paper"].batch_size


def ours(device: str) -> tuple[float, float]:
    """The whole command's seconds, with its imports, decoding and report; and the heads' mean accuracy."""
    head = {"kind": "transfer", "backbone": BACKBONE, "head": "paper", "augment": False}
    heads = {f"head{number}": head | {"learning_rate": rate} for number, rate in enumerate(RATES)}
    study = {"data": {"name": "dogs10"} | DATA, "protocols": {"cv": {"folds": 5, "repeats": 1}}, "learners": heads}
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "heads.toml").write_text(tomli_w.dumps(study))
        seconds = evolab(f"study heads.toml --out report --device {device}", folder).seconds
        scores = json.loads((folder / "report" / "results.json").read_text())["protocols"]["cv"]["learners"]
    return seconds, float(np.mean([scores[name]["accuracy"]["mean"] for name in heads]))


def peer(images: np.ndarray, labels: np.ndarray, folds: list[Partition], device: str) -> float:
    """The backbone is loaded once and runs without gradients, channels last, in bfloat16 where that is faster."""
    torch.manual_seed(0)
    source = {"file": str(locate_weights(BACKBONE).weights)}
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
        data = load("dogs10", **DATA)
        locate_weights(BACKBONE)  # neither side is timed on the download
    except UnavailableError as error:
        return [Measurement(job, None, rival, None, "20x", str(error))]
    images, labels = np.array(data.images), np.array(data.labels)
    folds = stratified_folds(labels, None, 5, seed=0)
    measurements = []
    for device in ("cpu", "cuda"):
        if device not in devices():
            measurements.append(Measurement(f"{job}, CUDA", None, rival, None, "20x"))
            continue
        seconds, accuracy = ours(device)
        peer_seconds, peer_accuracy = timed(partial(peer, images, labels, folds, device))
        quality = f"accuracy {accuracy:.1%} against {peer_accuracy:.1%}", accuracy > peer_accuracy - 0.03
        measurements.append(Measurement(f"{job}, {device.upper()}", seconds, rival, peer_seconds, "20x", *quality))
    return measurements
