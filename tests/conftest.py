import os

import numpy as np
import pytest

# Test processes share the cores, and results depend on the thread count.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("network") and not os.environ.get("EVOLAB_TEST_NETWORK"):
        pytest.skip("downloads pretrained weights; set EVOLAB_TEST_NETWORK=1")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("EVOLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("EVOLAB_DATA", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def stripes():
    """60 noisy 16x16 colour images in three classes, told apart by the height of a bright stripe."""
    labels = np.arange(60) % 3
    images = np.random.default_rng(0).integers(0, 130, (60, 16, 16, 3), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[1 + 5 * label : 5 + 5 * label] += 120
    images.flags.writeable = False
    return images, labels
