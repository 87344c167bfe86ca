"""A cheap study at 1x and 10x size, from an empty cache."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.measure import Measurement
from benchmarks.processes import evolab

STUDY = """
data = {data}
[protocols.cv]
folds = 2
[learners.bayes]
kind = "sklearn.naive_bayes:GaussianNB"
size = 4
"""


def photos(folder: Path, count: int) -> str:
    random = np.random.default_rng(0)
    for index in range(count):
        path = folder / "photos" / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (15, 20, 3), np.uint8)).resize((320, 240), Image.Resampling.BOX).save(
            path
        )
    return '{ name = "photos", size = 121 }'


def small_images(folder: Path, count: int) -> str:
    images = np.random.default_rng(0).integers(0, 256, (count, 28, 28), np.uint8)
    np.savez(folder / "small.npz", x=images, y=np.arange(count) % 10)
    return '"small.npz"'


def run() -> Iterator[Measurement]:
    for make, usual in ((photos, 1_700), (small_images, 60_000)):
        for count in (usual, 10 * usual):
            with TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "s.toml").write_text(STUDY.format(data=make(folder, count)))
                usage = evolab("study s.toml --device cpu --jobs 1", folder)
            job = f"A cheap study of {count:,} {make.__name__.replace('_', ' ')}, cold"
            yield Measurement(job, usage.seconds, quality=f"{usage.memory}, of which {usage.mapped / 1e6:,.0f} mapped")
