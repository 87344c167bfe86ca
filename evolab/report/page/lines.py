"""The colour, dashes and numbers of a learner's line in a plot."""

from collections.abc import Iterable
from typing import Any

from evolab.learners.seeds import derive_seed

# Okabe and Ito's colours without the yellow, and two of Paul Tol's.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933")
DASHES = ("-", "--", ":", "-.")


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A label, colour and dash for each name. They follow from the name, so adding one seldom moves another's."""
    uses, chosen = [0] * len(PALETTE), {}
    for name in names:
        start = derive_seed(name)
        colour = min(((start + step) % len(PALETTE) for step in range(len(PALETTE))), key=uses.__getitem__)
        chosen[name] = {"label": name, "colour": PALETTE[colour], "dash": DASHES[uses[colour] % len(DASHES)]}
        uses[colour] += 1
    return chosen


def style_at(place: int) -> dict[str, str]:
    """A colour and dash by a line's place among few, whose bands overlap and so need the most distinct colours."""
    lap, colour = divmod(place, len(PALETTE))
    return {"colour": PALETTE[colour], "dash": DASHES[lap % len(DASHES)]}
