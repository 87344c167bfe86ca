"""The "draws" protocol: small training sets that share no image, tested on the images that are left."""

from itertools import islice

import numpy as np

from evolab.data.splits import Partition, disjoint_draws
from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.study.definition.schema import Protocol, Study
from evolab.study.protocols.kinds import DEFAULTS
from evolab.study.protocols.layout import Layout, Split, independent_counts
from evolab.study.protocols.seal import open_rows

DRAWN_SHARE = 0.75  # of the smallest class, which the default number of draws may take
CURVE_ROWS = 200  # with far more test than training images, watching them all would take longer than training


def most_draws(study: Study, protocol: str, layout: Layout, enough: int) -> int:
    """How many draws the data allows this protocol, counted up to `enough`."""
    return len(_draws(study.protocols[protocol], layout, open_rows(study, layout), study.seed, enough))


def default_draws(protocol: Protocol, layout: Layout, pool: np.ndarray, seed: int) -> int:
    """The usual number of draws, or fewer if those would leave too few test images."""
    counts = np.bincount(layout.labels[pool])
    room = int(DRAWN_SHARE * counts[counts > 0].min() / _sizes(protocol)[-1] + 1e-9)
    return max(2, len(_draws(protocol, layout, pool, seed, min(int(DEFAULTS["draws"]["draws"]), room))))


def drawn_splits(
    protocol: Protocol, layout: Layout, pool: np.ndarray, seed: int, common: int, count: int
) -> dict[int, list[Split]]:
    """`count` splits of `pool` for each number of images a class. All learners run on the first `common` of them."""
    draws = _draws(protocol, layout, pool, seed, count)
    if len(draws) < count:
        raise _too_few_for_draws(layout, pool, _sizes(protocol)[-1], count, len(draws))
    made: dict[int, list[Split]] = {size: [] for size in _sizes(protocol)}
    for size, splits in made.items():
        for index, (drawn, _) in enumerate(draws):
            # The common draws share one test set. Each further draw takes its images from that set.
            train, test = np.sort(drawn[:, :size], axis=None), draws[max(index, common - 1)][1]
            splits.append(Split(train, test, derive_seed(seed, "draws", index), max(CURVE_ROWS, len(train))))
    return made


def _sizes(protocol: Protocol) -> list[int]:
    return protocol.sizes or [int(DEFAULTS["draws"]["per_class"])]


def _draws(protocol: Protocol, layout: Layout, pool: np.ndarray, seed: int, count: int) -> list[Partition]:
    """At the protocol's largest size. There are fewer than `count` where the images run out."""
    draws = disjoint_draws(layout.labels[pool], layout.units[pool], _sizes(protocol)[-1], derive_seed(seed))
    return [(pool[drawn], pool[rest]) for drawn, rest in islice(draws, count)]


def _too_few_for_draws(layout: Layout, pool: np.ndarray, size: int, wanted: int, possible: int) -> InputError:
    counts = independent_counts(layout.labels[pool], layout.units[pool])
    label = min(counts, key=counts.__getitem__)
    fix = f"Lower per_class, or use at most {possible} draws" if possible > 1 else 'Lower per_class, or use "kfold"'
    return InputError(
        f"{wanted} draws of {size} images a class leave no test images for some class. The smallest, "
        f"{layout.classes[label]!r}, has {counts[label]} separate images or groups. {fix}."
    )
