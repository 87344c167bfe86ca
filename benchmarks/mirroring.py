"""How often the test for mirroring decides wrongly: `python -m benchmarks.mirroring` prints docs/networks.md's table.

Its constants were chosen on other data: MNIST, Fashion-MNIST, CIFAR-10, dogs10, capital letters and other arrows.
"""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits

import evolab
from evolab.data.mirroring import SIDE, mirroring_keeps_labels

Labelled = tuple[np.ndarray, np.ndarray]
SIZES = ((2, 5), (2, 10), (2, 40), (5, 5), (10, 5), (10, 10), (10, 40))  # classes, and images in each
SAMPLES, DRAWN = 50, 100
PHOTOS = ("cifar100-jpeg", "birds10-subset", "flowers102-subset", "dogs120-subset")
LETTERS = "abcdefghkpqrsz"
ARROW = np.array([(-9, -2), (1, -2), (1, -7), (9, 0), (1, 7), (1, 2), (-9, 2)])


def photos(name: str) -> Labelled:
    """Up to `DRAWN` images of each class."""
    dataset = evolab.load(name, SIDE, per_class=DRAWN, test_per_class=1, auto_group=False)
    return np.asarray(dataset.images), dataset.labels


def drawn(signs: str, backgrounds: np.ndarray) -> Labelled:
    """A class for each letter, or for the arrows < and >, at any place, size and tilt, in front of photos."""
    rng, images = np.random.default_rng(0), []
    labels = np.arange(DRAWN * len(signs)) % len(signs)
    for label in labels:
        mask, sign, scale = Image.new("L", (SIDE, SIDE)), signs[label], rng.uniform(0.8, 1.2)
        centre, draw = rng.uniform(13, 19, 2), ImageDraw.Draw(mask)
        if sign in "<>":
            draw.polygon((centre + ARROW * scale * (1 if sign == ">" else -1)).ravel().tolist(), 255)
        else:
            draw.text(tuple(centre), sign, 255, ImageFont.load_default(26 * scale), "mm")
        picture = Image.fromarray(rng.choice(backgrounds))
        picture.paste(
            tuple(255 * rng.integers(2, size=3)), mask=mask.rotate(rng.uniform(-15, 15), Image.Resampling.BILINEAR)
        )
        images.append(np.asarray(picture))
    return np.stack(images), labels


def datasets() -> Iterator[tuple[str, Labelled, bool]]:
    """Each with its name, and whether it should be mirrored."""
    digits, backgrounds = load_digits(), photos(PHOTOS[0])[0]
    yield "scikit-learn's 8×8 digits", ((15 * digits.images[..., None]).astype(np.uint8), digits.target), False
    yield "Small letters on grey", drawn(LETTERS, np.full_like(backgrounds[:1], 128)), False
    yield "Small letters on photos", drawn(LETTERS, backgrounds), False
    yield "Left and right arrows on photos", drawn("<>", backgrounds), False
    for name in PHOTOS:
        yield f"`{name}`", photos(name), True


def share_wrong(data: Labelled, right: bool, classes: int, each: int) -> str:
    """Over random samples of classes and of their images; a dash if the data is too small."""
    (images, labels), rng = data, np.random.default_rng(0)
    large = np.flatnonzero(np.bincount(labels) >= each)
    if len(large) < classes:
        return "–"
    wrong = 0
    for _ in range(SAMPLES):
        chosen = rng.permutation(large)[:classes]
        rows = np.concatenate([rng.permutation(np.flatnonzero(labels == label))[:each] for label in chosen])
        wrong += mirroring_keeps_labels(images[rows], labels[rows], None) != right
    return f"{wrong / SAMPLES:.0%}"


def main() -> None:
    """Prints the table."""
    headings = " | ".join(f"{classes} × {each}" for classes, each in SIZES)
    print(f"| Images | Right answer | {headings} |\n|---|---|{'--:|' * len(SIZES)}")
    for name, data, right in datasets():
        cells = " | ".join(share_wrong(data, right, *size) for size in SIZES)
        print(f"| {name} | {'flips' if right else 'no flips'} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
