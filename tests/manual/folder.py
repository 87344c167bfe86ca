"""The files that the manual supposes its reader to have. Each is made when a sample first reads it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

import evolab

CLASSES, PER_CLASS = 3, 10
ES_DOGS = """data = { name = "fashion_sample", per_class = 4, test_per_class = 2, size = 8 }
[protocols.cv]
folds = 2
[learners.forest]
kind = "random_forest"
max_depth = %d
"""


def provide(text, run):
    """Make what the sample `text` reads. `run` takes the arguments of an evolab command."""
    read = re.sub(r"--out[ =]\S+", "", text)

    def lacks(name, mention=None):
        return re.search(rf"\b{mention or re.escape(name)}\b", read) and not Path(name).exists()

    if lacks("studies/es_dogs.toml", "es_dogs"):
        write_es_dogs(depth=1)
    if lacks("photos"):
        write_photos("photos")
    if lacks("new_photos"):
        write_photos("new_photos", skip=PER_CLASS)
    if lacks("labels.csv"):
        write_sheet("labels.csv")
    if lacks("reports/photos"):
        run("compare", "photos/")
    if lacks("model.evolab"):
        write_photos("photos")
        run("fit", "photos/", "--learner", "cnn", "--out", "model.evolab")
    if lacks(".git", "(evolab diff|evolab check|study .*--check)"):
        write_history(run)
    for depth, folder in enumerate(["reports/old", "reports/new"], 1):
        if lacks(folder):
            run("study", "es_dogs", "--set", f"learners.forest.max_depth={depth}", "--out", folder)


def write_es_dogs(depth):
    Path("studies").mkdir(exist_ok=True)
    Path("studies/es_dogs.toml").write_text(ES_DOGS % depth)


def write_photos(folder, skip=0):
    data, paths = evolab.load("fashion_sample"), []
    for label in range(CLASSES):
        for row in np.flatnonzero(data.labels == label)[skip : skip + PER_CLASS]:
            paths.append(path := Path(folder, f"kind_{label}", f"{row}.png"))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(data.images[row, :, :, 0]).save(path)
    return paths


def write_sheet(name):
    rows = [f"{path.as_posix()},{path.parent.name},p{index // 2}" for index, path in enumerate(write_photos("scans"))]
    Path(name).write_text("\n".join(["path,label,patient", *rows]))


def write_history(run):
    """A report of es_dogs on main, and a branch on which a changed study has replaced it."""
    git("init", "-b", "main")
    for depth in (1, 2):
        if depth == 2:
            git("checkout", "-b", "deeper")
        write_es_dogs(depth)
        run("study", "es_dogs")
        git("add", "-A")
        git("commit", "-m", f"Grow the trees to depth {depth}")


def git(*arguments):
    identity = ["-c", "user.name=Reader", "-c", "user.email=reader@example.invalid"]
    without_user_settings = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, env=without_user_settings)
