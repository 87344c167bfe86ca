"""The duplicate audit on real datasets: its time, what it flags, and how many planted copies it finds."""

import io
import os
import tempfile
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.measure import Measurement, timed
from evolab.data.audit.findings import audit
from evolab.data.load import load
from evolab.errors import UnavailableError

PLANTED = 300
ALTERATIONS = {"JPEG 75": (1, "JPEG"), "doubled, JPEG 75": (2, "JPEG"), "3/4 size": (0.75, "PNG")}


def altered(image: np.ndarray, scale: float, kind: str) -> np.ndarray:
    picture, file = Image.fromarray(image.squeeze()), io.BytesIO()
    picture.resize([round(side * scale) for side in picture.size], Image.Resampling.LANCZOS).save(file, kind)
    return np.asarray(Image.open(file).resize(picture.size, Image.Resampling.BILINEAR)).reshape(image.shape)


def measure(name: str) -> Measurement:
    try:
        dataset = load(name)
    except UnavailableError:
        return Measurement(f"Audit {name}", None, target="30 s")
    seconds, found = timed(lambda: audit(dataset))
    count = len(dataset.labels)
    originals = np.random.default_rng(1).choice(count, (len(ALTERATIONS), PLANTED), replace=False)
    ways = zip(originals, ALTERATIONS.values(), strict=True)
    planted = [altered(dataset.images[row], *way) for rows, way in ways for row in rows]
    labels = np.concatenate([dataset.labels, dataset.labels[originals.ravel()]])
    copies = audit(load(np.concatenate([dataset.images, planted]), labels=labels)).copies
    shares = (copies[originals] == copies[count:].reshape(originals.shape)).mean(axis=1)
    recall = "; ".join(f"{way} {share:.0%}" for way, share in zip(ALTERATIONS, shares, strict=True))
    quality = f"{sum(map(len, found.duplicates))} images flagged; planted copies found: {recall}"
    return Measurement(f"Audit {name} ({count:,} images)", seconds, target="30 s", quality=quality)


def run() -> list[Measurement]:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, EVOLAB_CACHE=cache, EVOLAB_OFFLINE="1"):
        return [measure(name) for name in ("mnist", "fashion_mnist", "cifar10", "dogs10")]
