"""The audit on real datasets: its time, what it groups, and how many planted copies and strangers it ties.

EVOLAB_GROUPED_SHEET may name a sheet of path, label and group for photos whose true groups are known.
"""

import io
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, cross_val_score

from benchmarks.measure import Measurement, timed
from evolab.data.audit.findings import audit
from evolab.data.audit.links import classmates
from evolab.data.dataset import Dataset
from evolab.data.load import load
from evolab.data.resize import resize
from evolab.errors import InputError
from evolab.lab import run as run_study

PLANTED = 100
RESAMPLINGS = {"JPEG 75": (1, "JPEG"), "doubled, JPEG 75": (2, "JPEG"), "3/4 size": (0.75, "PNG")}
CHANGES = ("mirror", "turn", "crop", "light", "mirror turn crop light")
TARGETS = {"dogs10": "15 s", "cifar10": "60 s"}
DATASETS = ("dogs10", "flowers102-subset", "birds10-subset", "fashion_sample", "fashion_mnist", "mnist", "cifar10")


def resampled(image: np.ndarray, scale: float, kind: str) -> np.ndarray:
    picture, file = Image.fromarray(image.squeeze()), io.BytesIO()
    picture.resize([round(side * scale) for side in picture.size], Image.Resampling.LANCZOS).save(file, kind)
    return np.asarray(Image.open(file).resize(picture.size, Image.Resampling.BILINEAR)).reshape(image.shape)


def changed(image: np.ndarray, changes: str, rng: np.random.Generator) -> np.ndarray:
    """Mirrored, turned by 10 degrees, cropped to 90% of each side or lit by 20% more or less, then saved as JPEG."""
    picture = Image.fromarray(image.squeeze())
    if "mirror" in changes:
        picture = ImageOps.mirror(picture)
    if "turn" in changes:
        picture = picture.rotate(rng.choice([-10, 10]), Image.Resampling.BICUBIC)
    if "crop" in changes:
        corner = rng.uniform(0, 0.1, 2) * picture.size
        picture = picture.resize(picture.size, box=(*corner, *(corner + 0.9 * np.array(picture.size))))
    if "light" in changes:
        picture = ImageEnhance.Brightness(picture).enhance(rng.choice([0.8, 1.2]))
    return resampled(np.asarray(picture).reshape(image.shape), 1, "JPEG")


def share_grouped(units: np.ndarray) -> float:
    return float((np.bincount(units)[units] > 1).mean())


def share_of_pairs_tied(units: np.ndarray, truth: np.ndarray) -> float:
    return float((classmates(units, truth) - 1).sum() / (np.bincount(truth)[truth] - 1).sum())


def as_it_comes_and_with_copies(dataset: Dataset) -> Measurement:
    seconds, found = timed(lambda: audit(dataset))
    count, rng = len(dataset.labels), np.random.default_rng(1)
    ways = [*RESAMPLINGS, *CHANGES]
    originals = rng.choice(count, (len(ways), min(PLANTED, count // len(ways))), replace=False)
    planted = [
        changed(image, way, rng) if way in CHANGES else resampled(image, *RESAMPLINGS[way])
        for way, rows in zip(ways, originals, strict=True)
        for image in dataset.images[rows]
    ]
    labels = np.concatenate([dataset.labels, rng.choice(dataset.labels, len(planted))])
    units = audit(load(np.concatenate([dataset.images, planted]), labels=labels)).units
    shares = (units[originals] == units[count:].reshape(originals.shape)).mean(axis=1)
    recall = "; ".join(f"{way} {share:.0%}" for way, share in zip(ways, shares, strict=True))
    related = sum(len(rows) for grouping in found.related for rows in grouping.sets)
    quality = f"{sum(map(len, found.duplicates))} copies and {related} related images; planted copies tied: {recall}"
    target = TARGETS.get(dataset.name, "")
    return Measurement(f"Audit {dataset.name} ({count:,} images)", seconds, target=target, quality=quality)


def random_labels(photos: Dataset) -> Measurement:
    """Each photo and its copies share a random label, so only a leak lets a forest beat chance."""
    rng = np.random.default_rng(2)
    chosen = photos.images[rng.choice(len(photos.labels), 200, replace=False)]
    images = np.array([[image, *(changed(image, way, rng) for way in CHANGES)] for image in chosen])
    truth = np.arange(len(chosen)).repeat(images.shape[1])
    dataset = load(np.concatenate(images), labels=rng.permutation(len(chosen))[truth] % 2)
    seconds, found = timed(lambda: audit(dataset))
    pixels, forest = resize(dataset.images, (16, 16)).reshape(len(truth), -1), RandomForestClassifier(random_state=0)
    grouped, ungrouped = (
        cross_val_score(forest, pixels, dataset.labels, groups=units, cv=GroupKFold(5)).mean()
        for units in (found.units, found.copies)
    )
    tied = share_of_pairs_tied(found.units, truth)
    quality = f"{tied:.1%} of pairs tied; a forest scores {grouped:.0%}, or {ungrouped:.0%} ungrouped; chance is 50%"
    return Measurement("Audit 200 photos with five copies each", seconds, quality=quality, as_good=tied >= 0.95)


def one_backdrop(photos: Dataset) -> Measurement:
    """Round cuts of different photos on one other photo, with a camera's shake, flicker and noise."""
    rng, shots = np.random.default_rng(3), []
    backdrop, *objects = rng.choice(len(photos.labels), 301, replace=False)
    for row in objects:
        scene, side = Image.fromarray(photos.images[backdrop]), int(rng.integers(60, 130))
        disc = Image.new("L", (side, side))
        ImageDraw.Draw(disc).ellipse((0, 0, side, side), 255)
        scene.paste(Image.fromarray(photos.images[row]).resize(disc.size), rng.integers(30, 90, 2).tolist(), disc)
        shot = np.roll(np.asarray(scene), rng.integers(-2, 3, 2), (0, 1)) * rng.uniform(0.9, 1.1)
        shots.append((shot + rng.normal(0, 3, shot.shape)).clip(0, 255).astype(np.uint8))
    dataset = load(np.array(shots), labels=photos.labels[objects])
    seconds, found = timed(lambda: audit(dataset))
    tied = share_grouped(found.units)
    return Measurement(
        "Audit 300 objects before one backdrop", seconds, quality=f"{tied:.1%} tied", as_good=tied < 0.01
    )


def known_groups(sheet: Path, scratch: Path) -> Measurement:
    """`transfer` on two folds with the true groups, with those found, and with none."""
    dataset = load(sheet)
    assert dataset.groups is not None, f"{sheet} has no column of groups"
    plain = scratch / "plain.csv"
    rows = zip(dataset.names, dataset.labels, strict=True)
    plain.write_text("path,label\n" + "".join(f'"{sheet.parent / name}",{label}\n' for name, label in rows))
    seconds, found = timed(lambda: audit(load(plain)))
    scores = []
    for number, (data, auto_group) in enumerate([(sheet, False), (plain, True), (plain, False)]):
        study, out = scratch / f"{number}.toml", scratch / str(number)
        study.write_text(
            f"data = {{ name = {json.dumps(str(data))}, auto_group = {json.dumps(auto_group)} }}\n"
            '[protocols.cv]\nkind = "kfold"\nfolds = 2\nrepeats = 20\n[learners.transfer]\n'
        )
        run_study(study, out=out)
        results = json.loads((out / "results.json").read_text("utf-8"))
        scores.append(results["protocols"]["cv"]["learners"]["transfer"]["balanced_accuracy"]["mean"])
    quality = (
        f"{share_of_pairs_tied(found.units, dataset.groups):.1%} of pairs tied; transfer's balanced accuracy is "
        f"{scores[0]:.1%} with the true groups, {scores[1]:.1%} with those found and {scores[2]:.1%} with none"
    )
    return Measurement(
        f"Audit {sheet.parent.name}", seconds, quality=quality, as_good=abs(scores[0] - scores[1]) < 0.05
    )


def run() -> list[Measurement]:
    found = []
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, EVOLAB_CACHE=cache):
        for name in DATASETS:
            try:
                with mock.patch.dict(os.environ, EVOLAB_OFFLINE="1"):
                    dataset = load(name)
            except InputError:
                found.append(Measurement(f"Audit {name}", None, quality="the dataset is not at hand"))
                continue
            found.append(as_it_comes_and_with_copies(dataset))
            if name == "dogs10":
                found += [random_labels(dataset), one_backdrop(dataset)]
        if sheet := os.environ.get("EVOLAB_GROUPED_SHEET"):
            found.append(known_groups(Path(sheet).absolute(), Path(cache)))
    return found
