"""Scoring saved models on labelled data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evolab.data.audit.findings import audit
from evolab.data.dataset import Dataset
from evolab.data.load import load
from evolab.data.rows import take
from evolab.errors import InputError
from evolab.learners.base import on_all_classes
from evolab.models.archive import Saved, read_saved
from evolab.models.model_scores import Evaluation, Mistake
from evolab.parameters import check_choice, check_number
from evolab.report.markup import listing
from evolab.stats.comparison import compare
from evolab.stats.design import Design, Results
from evolab.stats.intervals import estimate
from evolab.stats.metrics import METRICS
from evolab.stats.outcomes import FULL_CONFIDENCE, Outcomes
from evolab.stats.set_scores import full_outcomes
from evolab.study.inputs import Inputs, name_skipped


def evaluate(
    models: str | Path | Sequence[str | Path],
    source: Any,
    *,
    metric: str | None = None,
    margin: float = 0.01,
    trust: Sequence[str] = (),
    **reading: Any,
) -> Evaluation:
    """Score a saved model on labelled data, or compare two on the same samples, and return the `Evaluation`.

    If the data has a test split of its own, only that is scored. Samples that a model was trained on are left out,
    together with their copies and groups.

    Parameters:
        models: The path of a model file, or a list of two.
        source: The labelled data, as `evolab.load` takes it.
        metric (default None): "accuracy", "balanced_accuracy", "macro_f1", "log_loss", "calibrated_log_loss" or
            "roc_auc". None takes accuracy, or balanced accuracy if the classes are imbalanced.
        margin (default 0.01): The largest difference between two models that does not matter.
        trust (default ()): The plug-in classes that the models may import.
        **reading: The parameters of `evolab.load`, apart from `size`.

    Raises:
        InputError: A model or the data cannot be read, a class is unknown to a model, or nothing is left to score.
    """
    given = list(models) if isinstance(models, list | tuple) else [models]
    if not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("Give the path of a model file. evolab.save_model writes one, and can note its training data.")
    paths = [str(path) for path in given]
    if not 1 <= len(set(paths)) == len(paths) <= 2:
        raise InputError(f"Give one model, or two different ones, and then the data. Got {listing(paths) or 'none'}.")
    if "size" in reading:
        raise InputError("Leave out size: each model reads the images at the size that it was fitted on.")
    check_choice("metric", metric or "accuracy", METRICS)
    check_number("margin", margin, 0, 1)
    saved = {path: read_saved(Path(path), trust) for path in paths}
    datasets = {path: _read(source, path, own, reading) for path, own in saved.items()}
    data = datasets[paths[0]]
    if data.names != datasets[paths[-1]].names:
        raise InputError("The two models cannot read the same rows of this table. Fill or remove the rows with gaps.")
    name_skipped(data)
    classes = _classes(saved, data)

    inputs = Inputs(data, audit(data))
    held_out, units = inputs.layout.official_test, inputs.audit.units
    offered = held_out if held_out.any() else ~held_out
    trained = np.any([_trained_on(saved[path], datasets[path]) for path in paths], axis=0)
    known = np.isin(units, units[trained | ~offered])
    rows, left_out = np.flatnonzero(offered & ~known), np.flatnonzero(offered & known)
    if not len(rows):
        raise InputError(
            f"All {len(left_out):,} samples of {data.name} were used in training, or are related to some that were, "
            "so a score would only measure memory. Give data that is new to the model. If it only uses the same ids "
            "for other subjects, add --no-auto-group."
        )

    design = Design("seeds", data.labels, units, len(classes), (rows,), (0,))
    metrics = [name for name in METRICS if name != "roc_auc" or np.ptp(design.truth)]
    if metric and metric not in metrics:
        raise InputError(
            f"ROC AUC needs two classes or more, but all samples to score are {classes[design.truth[0]]!r}."
        )
    results: dict[str, Results] = {
        path: full_outcomes(design, [_probabilities(path, saved[path], datasets[path], rows, classes)], [rows])
        for path in paths
    }
    metric = metric or ("balanced_accuracy" if inputs.audit.imbalanced else "accuracy")
    scores = {path: {name: estimate(design, own, name) for name in metrics} for path, own in results.items()}
    comparison = compare(design, results[paths[0]], results[paths[1]], metric, margin) if len(paths) == 2 else None
    mistakes = [each for path, (own,) in results.items() for each in _mistakes(path, own, data, rows, classes)]
    return Evaluation(
        scores=scores,
        comparison=comparison,
        mistakes=mistakes,
        left_out=[data.names[row] for row in left_out],
        unrecorded=[path for path, own in saved.items() if own.trained is None],
        metric=metric,
        data=data,
        own_split=bool(held_out.any()),
        classes=classes,
        design=design,
        results=results,
    )


def _read(source: Any, path: str, saved: Saved, reading: dict[str, Any]) -> Dataset:
    """Groups are found as they were for the fit, unless the user names them anew or turns automatic grouping off."""
    anew = reading.get("group_column") or reading.get("group_pattern") or not reading.get("auto_group", True)
    grouping: dict[str, Any] = saved.trained.grouping if saved.trained and not anew else {}
    try:
        return load(source, form=saved.form, **reading | grouping)
    except InputError as error:
        if not grouping:
            raise
        load(source, form=saved.form, **reading)  # a fault that has nothing to do with the groups shows as it is
        raise InputError(
            f"{path} was fitted with groups, and they cannot be found in this data. {error} Name them with "
            "--group-column or --group-pattern, or add --no-auto-group if all of its subjects are new."
        ) from error


def _classes(saved: dict[str, Saved], data: Dataset) -> list[str]:
    """The data's classes, and then the further ones that a model may predict."""
    classes = dict.fromkeys(data.classes)
    for path, own in saved.items():
        if unknown := [repr(name) for name in data.classes if name not in _names(own)]:
            raise InputError(
                f"{data.name} has {listing(unknown)}, but {path} knows only {listing(map(repr, _names(own)), 12)}. "
                "Spell the classes alike, or leave the others out with --exclude."
            )
        classes |= dict.fromkeys(_names(own))
    return list(classes)


def _names(saved: Saved) -> list[str]:
    return [str(name) for name in saved.model.classes_.tolist()]


def _trained_on(saved: Saved, data: Dataset) -> np.ndarray:
    """Training images of mixed sizes were resized in two steps, so they are also looked for as they were read then."""
    if saved.trained is None:
        return np.zeros(len(data.names), bool)
    readings = [data, data.at_default_size()] if data.at_default_size else [data]
    return np.any([saved.trained.covers(each) for each in readings if each.names == data.names], axis=0)


def _probabilities(path: str, saved: Saved, data: Dataset, rows: np.ndarray, classes: list[str]) -> np.ndarray:
    probabilities = saved.probabilities(take(data.images, rows))
    if not np.isfinite(probabilities).all():
        raise InputError(f"{path} gives probabilities that are not numbers, so it cannot be scored.")
    columns = np.array([classes.index(name) for name in _names(saved)])
    return on_all_classes(probabilities, columns, len(classes))[None]


def _mistakes(path: str, own: Outcomes, data: Dataset, rows: np.ndarray, classes: list[str]) -> list[Mistake]:
    return [
        Mistake(
            path,
            data.names[rows[place]],
            classes[data.labels[rows[place]]],
            classes[own.predicted[0, place]],
            round(int(own.confidence[0, place]) / FULL_CONFIDENCE, 2),
        )
        for place in own.mistakes()
    ]
