"""Cut evolab's fashion_sample from Debian's dataset-fashion-mnist: the first 200 training images of each class.

python scripts/make_fashion_sample.py [FOLDER]
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from torchvision.datasets import FashionMNIST

from evolab.data.named.official import FASHION_SAMPLE

PER_CLASS = 200


def read_idx(file: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header_bytes)


def main(folder: str = "/usr/share/datasets/fashion-mnist") -> None:
    images = read_idx(Path(folder, "train-images-idx3-ubyte.gz"), 16).reshape(-1, 28, 28)
    labels = read_idx(Path(folder, "train-labels-idx1-ubyte.gz"), 8)
    rows = np.sort(np.concatenate([np.flatnonzero(labels == label)[:PER_CLASS] for label in range(10)]))
    np.savez_compressed(FASHION_SAMPLE, images=images[rows], labels=labels[rows], classes=FashionMNIST.classes)
    print(f"Wrote {len(rows)} images to {FASHION_SAMPLE}")


if __name__ == "__main__":
    main(*sys.argv[1:])
