"""From the protocols of a study to their splits."""

import numpy as np

from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.stats.metrics import SEARCH_LOSS
from evolab.study.definition.schema import Study
from evolab.study.definition.sweeps import Sweeps
from evolab.study.protocols.draws import default_draws, drawn_splits
from evolab.study.protocols.kinds import ROUNDS, kind_and_settings
from evolab.study.protocols.layout import Layout, Split, Splits
from evolab.study.protocols.partitions import partition
from evolab.study.protocols.seal import CONFIRM, confirming_splits, open_rows


def make_splits(study: Study, layout: Layout, confirm: bool = False) -> dict[str, Splits]:
    """The splits by the name under which they are reported. With `confirm`, only those of the sealed hold-out."""
    if confirm:
        return {CONFIRM: confirming_splits(study, layout)}
    pool = open_rows(study, layout)
    made: dict[str, Splits] = {}
    for name in study.protocols:
        try:
            made |= _protocol_splits(study, name, layout, pool)
        except InputError as error:
            raise InputError(f"protocols.{name}: {error}") from error
    _check_questions(study, made)
    return made


def _check_questions(study: Study, made: dict[str, Splits]) -> None:
    for index, question in enumerate(study.questions):
        for protocol, a in study.pairs(question):
            splits = made[protocol].learners
            if question.metric == SEARCH_LOSS and min(splits[a], splits[question.b]) < 2:
                raise InputError(
                    f"questions.{index}: one search cannot show how much its final loss varies. "
                    f"Set protocols.{protocol}.{ROUNDS[made[protocol].kind]} to 2 or more."
                )


def _protocol_splits(study: Study, name: str, layout: Layout, pool: np.ndarray) -> dict[str, Splits]:
    protocol = study.protocols[name]
    if len(np.unique(layout.labels[pool])) < 2:
        raise InputError("the training images hold fewer than two classes.")
    kind, settings = kind_and_settings(protocol, bool(layout.official_test.any()))
    if kind == "draws" and protocol.draws is None:
        settings["draws"] = default_draws(protocol, layout, pool, study.seed)
    common = int(settings[ROUNDS[kind]])
    sweeps = Sweeps(study)

    def rounds(reported: str) -> dict[str, int]:
        learners = [*study.learners_of(name), *sweeps.added(reported)]
        return {learner: max(common, protocol.extended.get(learner, 0)) for learner in learners}

    most = max(rounds(study.points_of(name)[-1]).values())
    if kind == "draws":
        by_size = drawn_splits(protocol, layout, pool, study.seed, common, most)
        points = zip(study.points_of(name), by_size, strict=True)
        return {
            point: Splits(kind, settings | {"per_class": size}, by_size[size], rounds(point)) for point, size in points
        }
    partitions = partition(kind, settings | {ROUNDS[kind]: most}, layout, pool, study.seed)
    splits = [Split(*rows, derive_seed(study.seed, kind, index)) for index, rows in enumerate(partitions)]
    each = len(splits) // most
    counts = {learner: each * own for learner, own in rounds(name).items()}
    return {name: Splits(kind, settings, splits, counts, each)}
