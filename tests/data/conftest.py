import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("EVOLAB_OFFLINE", "1")
    monkeypatch.delenv("EVOLAB_MIRROR", raising=False)


@pytest.fixture(scope="session")
def picture():
    """A smooth colour picture, different for each seed."""

    def make(seed, size=(40, 30)):
        blobs = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), dtype=np.uint8)
        return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)

    return make


@pytest.fixture
def write(tmp_path, picture):
    """Write a picture under each name; return their root folder."""

    def files(*names, root="photos", size=(40, 30)):
        for seed, name in enumerate(names):
            file = tmp_path / root / name
            file.parent.mkdir(parents=True, exist_ok=True)
            picture(seed, size).save(file)
        return tmp_path / root

    return files


@pytest.fixture
def pets(write):
    return write("cat/0.png", "cat/1.png", "cat/2.png", "dog/3.png", "dog/4.png", "dog/5.png")
