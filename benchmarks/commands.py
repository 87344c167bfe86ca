"""The commands that users wait for, each as a new process, with the peak memory of all its processes."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from benchmarks.measure import Measurement
from evolab.folders import data_folder

MANY_CLASSES = """data = "classes.npz"
[protocols.test]
kind = "holdout"
[learners.bayes]
kind = "sklearn.naive_bayes:GaussianNB"
"""


def command(job: str, words: str, folder: Path, target: str = "", repeats: int = 1) -> Measurement:
    environment = os.environ | {"EVOLAB_CACHE": str(folder / "cache"), "EVOLAB_DATA": str(data_folder().absolute())}
    seconds, peak = [], 0
    for _ in range(repeats):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen([sys.executable, "-m", "evolab", *words.split()], cwd=folder, env=environment, **quiet)
        looked = 0.0
        while process.poll() is None:
            if (elapsed := time.perf_counter() - start) > looked:
                looked = elapsed + min(0.5, 0.03 + elapsed / 10)
                with suppress(psutil.Error):
                    peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.005)
        seconds.append(time.perf_counter() - start)
        if process.returncode:
            raise RuntimeError(f"`evolab {words}` ended with status {process.returncode}.")
    return Measurement(job, min(seconds), target=target, quality=f"{peak / 1e6:,.0f} MB")


def stable_bytes(report: Path) -> dict[Path, bytes]:
    files = (path for path in report.rglob("*") if path.is_file() and not path.name.startswith("cost"))
    return {path.relative_to(report): path.read_bytes() for path in files}


def run() -> list[Measurement]:
    with TemporaryDirectory() as scratch:
        folder, dogs = Path(scratch), "study es_dogs --data dogs10"
        rng = np.random.default_rng(0)
        np.savez(
            folder / "classes.npz",
            x=rng.integers(256, size=(12_000, 8, 8, 1), dtype=np.uint8),
            y=np.arange(12_000) % 200,
        )
        (folder / "classes.toml").write_text(MANY_CLASSES)
        found = [command("`evolab --help`", "--help", folder, "0.3 s", 5)]
        found.append(command("es_dogs, cold", f"{dogs} --out old", folder, "120 s"))
        shutil.rmtree(folder / "cache")
        found.append(command("es_dogs, cold again, to the same bytes", f"{dogs} --out new", folder, "120 s"))
        if stable_bytes(folder / "old") != stable_bytes(folder / "new"):
            raise RuntimeError("Two cold runs of es_dogs gave different reports.")
        found.append(command("es_dogs, cached", f"{dogs} --out new", folder, "3 s", 3))
        found.append(command("es_dogs, `--check`", f"{dogs} --out new --check", folder, repeats=3))
        command("", f"{dogs} --out new --set learners.mlp.steps=500", folder)
        return [
            *found,
            command("`evolab diff` of es_dogs", "diff old new", folder, "1.5 s", 3),
            command("`evolab inspect dogs10`, cold", "inspect dogs10", folder),
            command("`evolab inspect cifar10`, cold, 60,000 images", "inspect cifar10", folder, "30 s"),
            command("`evolab fit dogs10 --learner cnn`", "fit dogs10 --learner cnn --out model", folder),
            command("`evolab predict` with it, 1,691 photos", "predict model dogs10 --out labels.csv", folder),
            command("`evolab export` of it", "export model model.onnx", folder),
            command("A 200-class study of 12,000 images, cold", "study classes.toml", folder),
        ]
