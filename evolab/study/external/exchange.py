"""A study's fits as rows of a sheet, for a training loop outside evolab."""

from collections.abc import Iterator

import numpy as np

from evolab.study.definition.declarations import IMPORTED
from evolab.study.protocols.layout import Split
from evolab.study.runner import Run
from evolab.study.trial import Task


def split_rows(run: Run) -> Iterator[list[object]]:
    """The fits asked of imported learners, inner ones included; without such a learner, the protocols' splits."""
    dataset = run.inputs.dataset
    fits: list[Split | Task] = [task for task in run.plan.tasks.values() if task.spec.kind == IMPORTED]
    fits = fits or [split for protocol in run.protocols.values() for split in protocol.splits]
    yield ["fit", "seed", "role", "row", "path", "label", "class"]
    for name, fit in {run.planner.fit_id(fit): fit for fit in fits}.items():
        for row in fit.train.tolist():
            label = int(dataset.labels[row])
            yield [name, fit.seed, "train", row, _path(dataset.names[row]), label, dataset.classes[label]]
        for row in np.unique(fit.test).tolist():
            yield [name, fit.seed, "predict", row, _path(dataset.names[row]), "", ""]


def _path(name: str) -> str:
    """With "./" in front, a path that starts like a formula is safe in a spreadsheet and still opens."""
    return name if name[:1].isalnum() else f"./{name}"
