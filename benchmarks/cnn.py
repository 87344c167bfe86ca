"""Training CNNs, against the scripts that people write with plain PyTorch and against torchensemble."""

import os
import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.measure import Measurement, captures, devices, timed
from evolab.data.load import load
from evolab.learners.ensembles.voting import Voting
from evolab.learners.networks.cnn import CNN
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import ARCHITECTURES, build_network
from evolab.nets.inference import probabilities
from evolab.nets.state import seeded

BATCH, EPOCHS, TEST_ROWS = 64, 3, 400
CHANCE_GAP = 0.04  # between two equally good networks, on so few test images
Labelled = tuple[np.ndarray, np.ndarray]


class Pictures(Dataset):
    """The tutorial's data: one PIL transform an image."""

    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels
        crop = transforms.RandomCrop(images.shape[1], padding=2, padding_mode="edge")
        self.transform = transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.fromarray(self.images[index, :, :, 0])), int(self.labels[index])


def fashion(rows: int, side: int) -> tuple[Labelled, Labelled]:
    """The shipped sample, padded to `side` pixels, with its training part repeated up to `rows` images."""
    data = load("fashion_sample")
    margin = (side - 28) // 2
    images = np.pad(np.asarray(data.images), [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    order = np.random.default_rng(0).permutation(len(images))
    test, training = order[:TEST_ROWS], np.resize(order[TEST_ROWS:], rows)
    return (images[training], data.labels[training]), (images[test], data.labels[test])


def plain_network(architecture: str, side: int) -> nn.Module:
    network = build_network(architecture, Blueprint((side, side), 1, 10, ARCHITECTURES[architecture].width))
    return network.to(memory_format=torch.contiguous_format)


def script(architecture: str, training: Labelled, device: str, tuned: bool) -> tuple[list[float], nn.Module]:
    """Each epoch's seconds, compilation in the first. `tuned` follows PyTorch's performance guide."""
    layout = torch.channels_last if tuned else torch.preserve_format
    workers = min(14, os.cpu_count() or 1) if tuned else 0
    loader = DataLoader(
        Pictures(*training),
        BATCH,
        True,
        drop_last=True,
        num_workers=workers,
        pin_memory=tuned,
        persistent_workers=tuned,
    )
    with seeded(0):
        network = plain_network(architecture, training[0].shape[1]).to(device, memory_format=layout)
    optimizer = torch.optim.SGD(network.parameters(), 0.1, momentum=0.9, fused=tuned)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, EPOCHS * len(loader))
    forward: Callable = torch.compile(network) if tuned else network
    seconds = []
    with seeded(0, device), torch.backends.cudnn.flags(enabled=True, benchmark=tuned):
        for _ in range(EPOCHS):
            start = time.perf_counter()
            for images, labels in loader:
                with torch.autocast(device, torch.bfloat16, enabled=tuned):
                    logits = forward(images.to(device, non_blocking=tuned, memory_format=layout))
                    loss = nn.functional.cross_entropy(logits, labels.to(device, non_blocking=tuned))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                if not tuned:
                    loss.item()
            loss.item()
            seconds.append(time.perf_counter() - start)
    return seconds, network.eval()


def epoch(job: str, architecture: str, device: str, rows: int, side: int, targets: dict[str, str]) -> list[Measurement]:
    if device not in devices():
        return [Measurement(job, None, peer, None, target) for peer, target in targets.items()]
    training, test = fashion(rows, side)
    model = CNN(architecture, epochs=EPOCHS, batch_size=BATCH, device=device, random_state=0)
    with captures() as captured:
        whole_fit, _ = timed(lambda: model.fit(*training))
    own_accuracy = model.score(*test)
    ours = min(model.tables_["training"]["seconds"])
    measurements = []
    for peer, target in targets.items():
        seconds, network = script(architecture, training, device, tuned=peer == "tuned PyTorch")
        accuracy = np.mean(probabilities([network], test[0], device).argmax(1) == test[1])
        quality = (
            f"accuracy {own_accuracy:.1%} against {accuracy:.1%} after {EPOCHS} epochs, "
            f"which took {whole_fit:.1f} s against {sum(seconds):.1f} s with all start-up"
        )
        if peer == "tuned PyTorch":
            quality += f"; the peer's compiling epoch took {seconds[0]:.1f} s"
        as_good = own_accuracy > accuracy - CHANCE_GAP
        measurements.append(Measurement(job, ours, peer, min(seconds), target, quality, as_good, sum(captured)))
    return measurements


def five_networks(device: str = "cuda", rows: int = 60_000) -> Measurement:
    job, peer = "Five small CNNs on CUDA", "torchensemble's VotingClassifier"
    if device not in devices():
        return Measurement(job, None, peer, None, "5x")
    training, test = fashion(rows, 28)
    vote = Voting([CNN(epochs=EPOCHS, batch_size=BATCH, device=device, random_state=seed) for seed in range(5)])
    with captures() as captured:
        ours, _ = timed(lambda: vote.fit(*training))
    if not find_spec("torchensemble"):
        return Measurement(job, ours, peer, None, "5x", "pip install torchensemble to time the peer")
    from torchensemble import VotingClassifier

    class Member(nn.Sequential):
        def __init__(self) -> None:
            super().__init__(plain_network("small", 28))

    theirs = VotingClassifier(estimator=Member, n_estimators=5, cuda=device == "cuda")
    theirs.set_optimizer("Adam", lr=0.001)
    loader = DataLoader(Pictures(*training), BATCH, shuffle=True)
    seconds, _ = timed(lambda: theirs.fit(loader, epochs=EPOCHS, log_interval=10**9, save_model=False))
    accuracy = np.mean(probabilities([theirs.eval()], test[0], device).argmax(1) == test[1])
    own_accuracy = vote.score(*test)
    quality = f"accuracy {own_accuracy:.1%} against {accuracy:.1%}", own_accuracy > accuracy - CHANCE_GAP
    return Measurement(job, ours, peer, seconds, "5x", *quality, sum(captured))


def run() -> list[Measurement]:
    tutorial = "the tutorial script"
    return [
        *epoch("Small CNN epoch, CPU, 6,400 images", "small", "cpu", 6400, 28, {tutorial: "2x"}),
        *epoch(
            "ResNet-18 epoch on CUDA, batch 64", "resnet18", "cuda", 60_000, 32, {tutorial: "5x", "tuned PyTorch": "2x"}
        ),
        five_networks(),
    ]
