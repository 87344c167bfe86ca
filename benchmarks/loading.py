"""Loading large photos beside torchvision's ImageFolder, and how loading grows with the number of images."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.measure import Measurement, timed
from evolab.data.load import load

SIZE = 224
# In a process of its own, to see its memory. The decoded images are a mapped file, which the system can evict.
LOAD_AND_AUDIT = """
import sys, threading, time, psutil
from evolab.data.audit.findings import audit
from evolab.data.load import load
peak = 0
def watch():
    global peak
    while True:
        memory = psutil.Process().memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.05)
threading.Thread(target=watch, daemon=True).start()
audit(load(sys.argv[1]))
print(peak)
"""


def photo(rng: np.random.Generator) -> bytes:
    """A 12-megapixel JPEG with detail at every scale, and a phone photo's file size."""
    picture = Image.fromarray(rng.integers(0, 256, (3, 4, 3), dtype=np.uint8))
    for width in (16, 63, 250, 1000, 4000):
        base = np.asarray(picture.resize((width, width * 3 // 4), Image.Resampling.BICUBIC))
        detail = rng.standard_normal((*base.shape[:2], 1), np.float32) * 45 * width**-0.3
        picture = Image.fromarray((base + detail).clip(0, 255).astype(np.uint8))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=90)
    return file.getvalue()


def image_folder(root: Path) -> np.ndarray:
    import torch
    from torchvision import datasets, transforms

    dataset = datasets.ImageFolder(
        root, transforms.Compose([transforms.Resize((SIZE, SIZE)), transforms.PILToTensor()])
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    loader = torch.utils.data.DataLoader(dataset, batch_size=16, num_workers=cores)
    return torch.cat([images for images, _ in loader]).permute(0, 2, 3, 1).numpy()


def large_photos(folder: Path, count: int) -> list[Measurement]:
    import torchvision  # noqa: F401 (its import is not the peer's loading time)

    rng = np.random.default_rng(0)
    for label in range(10):  # ten photos under many names, to spare the disk
        first = folder / "photos" / f"class{label}" / "0.jpg"
        first.parent.mkdir(parents=True)
        first.write_bytes(photo(rng))
        for number in range(1, count // 10):
            first.with_stem(str(number)).hardlink_to(first)
    peer_seconds, expected = timed(lambda: image_folder(folder / "photos"))
    cold, dataset = timed(lambda: load(folder / "photos", SIZE))
    cached, _ = timed(lambda: np.array(load(folder / "photos", SIZE).images))
    error = np.mean([np.abs(a.astype(int) - b).mean() for a, b in zip(dataset.images, expected, strict=True)])
    job = f"Load {count:,} 12-megapixel JPEGs ({first.stat().st_size / 1e6:.1f} MB each) at {SIZE} pixels"
    peer, quality = "ImageFolder with workers", f"pixels differ by {error:.2f} of 255"
    return [
        Measurement(f"{job}, cold", cold, peer, peer_seconds, "4x", quality, error < 1),
        Measurement(f"{job}, cached", cached, peer, peer_seconds, "100x", quality, error < 1),
    ]


def small_images(folder: Path, count: int) -> Measurement:
    images = np.random.default_rng(count).integers(0, 256, (count, 28, 28), dtype=np.uint8)
    np.savez(folder / "small.npz", images=images, labels=np.arange(count) % 10)
    command = [sys.executable, "-c", LOAD_AND_AUDIT, str(folder / "small.npz")]
    seconds, peak = timed(lambda: int(subprocess.check_output(command)))
    return Measurement(f"Load and audit {count:,} 28x28 images", seconds, quality=f"peak heap {peak / 2**20:.0f} MiB")


def run(photos: int = 2000) -> list[Measurement]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, EVOLAB_CACHE=f"{name}/cache"):
        return [*large_photos(Path(name), photos), *(small_images(Path(name), count) for count in (60_000, 600_000))]
