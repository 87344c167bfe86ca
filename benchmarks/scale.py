"""A cheap study at 1x and 10x size, from an empty cache: `python -m benchmarks.scale`. Linux only."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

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


def measured(folder: Path) -> str:
    """Memory is the peak over the study and its worker together. The kernel can drop mapped pages at any time."""
    command = [sys.executable, "-m", "evolab.study", "s.toml", "--device", "cpu", "--jobs", "1"]
    variables = os.environ | {"EVOLAB_CACHE": str(folder / "cache")}
    before, own, mapped = os.times(), 0, 0
    with psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = [each.memory_info() for each in (process, *process.children())]
                own = max(own, sum(each.rss - each.shared for each in memory))
                mapped = max(mapped, sum(each.shared for each in memory))
            time.sleep(0.05)
    if process.returncode:
        sys.exit(f"The study ended with status {process.returncode}.")
    *_, user, system, wall = np.subtract(os.times(), before)
    return f"{user + system:7.1f} s CPU {wall:7.1f} s wall {own / 1e6:7,.0f} MB own {mapped / 1e6:7,.0f} MB mapped"


def main() -> None:
    for make, usual in ((photos, 1_700), (small_images, 60_000)):
        for count in (usual, 10 * usual):
            with TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "s.toml").write_text(STUDY.format(data=make(folder, count)))
                print(f"{count:8,} {make.__name__:13}{measured(folder)}", flush=True)


if __name__ == "__main__":
    main()
