"""A picture of some of the groups that the audit found, so that a reader can judge them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from evolab.data.audit.findings import Related
from evolab.data.dataset import Dataset
from evolab.report.markup import plural

GROUPS_SHOWN, IMAGES_SHOWN = 10, 8
SIDE, GAP, LINE = 128, 8, 18
FONT_SIZE = 12


def write_example_sheet(dataset: Dataset, groupings: Sequence[Related], file: Path) -> None:
    """A PNG with a heading for each reason, and under it a row of named images for each of some of its groups."""
    shown = [_examples(grouping.sets) for grouping in groupings]
    height = GAP + max(2 * LINE, sum(2 * LINE + len(sets) * (SIDE + LINE + GAP) for sets in shown))
    sheet = Image.new("RGB", (GAP + IMAGES_SHOWN * (SIDE + GAP), height), "white")
    pen, font, top = ImageDraw.Draw(sheet), ImageFont.load_default(FONT_SIZE), GAP
    if not groupings:
        pen.text((GAP, top), "No images were grouped.", "black", font)
    for grouping, sets in zip(groupings, shown, strict=True):
        heading = f"Grouped because {grouping.reason}: {len(sets)} of {plural(len(grouping.sets), 'group')}"
        pen.text((GAP, top), heading, "black", ImageFont.load_default(FONT_SIZE + 4))
        top += 2 * LINE
        for rows in sets:
            for column, row in enumerate(_spread(rows, IMAGES_SHOWN)):
                left, pixels = GAP + column * (SIDE + GAP), dataset.images[row]
                picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
                sheet.paste(picture.resize((SIDE, SIDE)), (left, top))
                name = " ".join(dataset.names[row].split())
                while font.getlength(name) > SIDE:
                    name = "..." + name.removeprefix("...")[1:]
                pen.text((left, top + SIDE), name, "black", font)
            top += SIDE + LINE + GAP
    sheet.save(file, "PNG")


def _examples(sets: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """From the largest group, which is the likeliest to be wrong, down to the smallest."""
    by_size = sorted(sets, key=len, reverse=True)
    return [by_size[place] for place in _spread(range(len(sets)), GROUPS_SHOWN)]


def _spread(items: Sequence[int], most: int) -> list[int]:
    return [items[place] for place in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
