"""The commands that users wait for, each as a new process, with the peak memory of all its processes."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import Measurement
from benchmarks.processes import evolab, report_bytes

MANY_CLASSES = """data = "classes.npz"
[protocols.test]
kind = "holdout"
[learners.bayes]
kind = "sklearn.naive_bayes:GaussianNB"
"""


def run() -> Iterator[Measurement]:
    with TemporaryDirectory() as scratch:
        folder, dogs = Path(scratch), "study es_dogs --data dogs10"

        def command(job: str, words: str, target: str = "", repeats: int = 1) -> Measurement:
            usage = min((evolab(words, folder) for _ in range(repeats)), key=lambda usage: usage.seconds)
            return Measurement(job, usage.seconds, target=target, quality=usage.memory)

        yield command("`evolab --help`", "--help", "0.3 s", 5)
        yield command("`evolab list`", "list", repeats=3)
        yield command("`evolab new`", "new mine")
        yield command("es_dogs, cold", f"{dogs} --out old", "150 s")
        shutil.rmtree(folder / "cache")
        yield command("es_dogs, cold again, to the same bytes", f"{dogs} --out new", "150 s")
        if report_bytes(folder / "old") != report_bytes(folder / "new"):
            raise RuntimeError("Two cold runs of es_dogs gave different reports.")
        yield command("es_dogs, cached", f"{dogs} --out new", "3 s", 3)
        yield command("es_dogs, `--check`", f"{dogs} --out new --check", repeats=3)
        yield command("`evolab splits` of es_dogs", "splits es_dogs --data dogs10 --out splits.csv")
        evolab(f"{dogs} --out new --set learners.mlp.steps=500 --force", folder)
        yield command("`evolab diff` of es_dogs", "diff old new", "1.5 s", 3)
        yield command("`evolab check` of es_dogs", "check new", repeats=3)
        yield command("`evolab cache`", "cache", repeats=3)
        yield command("`evolab inspect dogs10`, cold", "inspect dogs10")
        yield command("`evolab inspect cifar10`, cold, 60,000 images", "inspect cifar10", "60 s")
        evolab("fit dogs10 --learner cnn --out model", folder)
        yield command("`evolab export` of a `cnn`", "export model model.onnx")
        yield command("`evolab predict` with it, cold, 60,000 images", "predict model cifar10 --out labels.csv")

        images = np.random.default_rng(0).integers(256, size=(12_000, 8, 8, 1), dtype=np.uint8)
        np.savez(folder / "classes.npz", x=images, y=np.arange(12_000) % 200)
        (folder / "classes.toml").write_text(MANY_CLASSES)
        yield command("A 200-class study of 12,000 images, cold", "study classes.toml")

        shutil.rmtree(folder / "cache")
        yield command("`evolab compare dogs10`, cold, at the default budget", "compare dogs10", "300 s")
