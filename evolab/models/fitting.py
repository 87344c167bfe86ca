"""Fitting one learner on all of a user's training data, and labelling new samples with it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evolab.data.dataset import Form
from evolab.data.load import load_unlabelled
from evolab.data.rows import take
from evolab.devices import resolve_device
from evolab.errors import InputError, unknown
from evolab.models.archive import Saved, read_saved, write_saved
from evolab.models.rehearsal import Rehearsal
from evolab.models.training_record import TrainingRecord
from evolab.progress_bar import reporting
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.resolving import blaming, cached_backbones, resolve_specs
from evolab.study.definition.specs import Spec, build, check_for_data, check_spec, matched
from evolab.study.definition.study_file import StudyFile
from evolab.study.inputs import load_inputs, name_skipped
from evolab.study.progress import say


def fit_and_save(
    file: StudyFile, learner: str, out: Path, device: str, budget: tuple[float, float] | None = None
) -> None:
    """Fit the study's `learner` on all rows outside the data's own test split, and write the model to `out`.

    `budget` is the seconds that the whole command may take, and its deadline by time.monotonic.
    """
    specs = resolve_specs(file)
    if learner not in specs:
        raise unknown(f"learner of {file.name}", learner, specs)
    spec = specs[learner]
    if any(part.kind == IMPORTED for part in spec.walk()):
        raise InputError(f"{learner} rests on imported predictions, so evolab has no model to fit.")
    with blaming(learner):
        check_spec(spec)
    inputs = load_inputs(file)
    dataset, data = inputs.dataset, inputs.trial_data
    rows = np.flatnonzero(dataset.split != "test") if dataset.split is not None else np.arange(len(dataset.labels))
    defaults = {"device": resolve_device(device)}
    with blaming(learner):
        check_for_data(spec, data.samples.shape[1:], data.labels[rows])
    settings = matched(spec, defaults, data.samples.shape[1:], data.labels[rows])
    model = build(spec, defaults).set_params(random_state=file.study.seed, **settings)
    unused = "; the test split stays unused" if len(rows) < len(dataset.labels) else ""
    metric = file.study.metric_for(inputs.audit.imbalanced)
    say(f"Fitting {learner} on {len(rows):,} samples{unused}.")
    if metric != "accuracy":
        say("It aims at balanced accuracy, so every class counts the same. `--set metric=accuracy` changes that.")
    samples, labels, groups = take(data.samples, rows), np.array(dataset.classes)[data.labels[rows]], data.groups(rows)
    try:
        if budget:
            _keep_budget(Rehearsal(samples, labels, groups, metric, *budget), spec, model, defaults["device"])
        with reporting(f"Fitting {learner}"):
            model.fit(samples, labels, groups, metric=metric)
        tried = model.predict_proba(take(data.samples, rows[:8]))
    except ValueError as error:  # scikit-learn's way of refusing data or a setting
        raise InputError(f"{learner}: {error}") from error
    if not np.isfinite(tried).all():
        raise InputError(f"{learner} diverged, so no model was saved. Try a lower learning rate.")
    named = {"group_column": file.study.data.group_column, "group_pattern": file.study.data.group_pattern}
    grouping = {key: value for key, value in named.items() if value}
    form = Form(data.samples.shape[1:], dataset.columns, dataset.pixel_range)
    write_saved(Saved(model, form, TrainingRecord.of_rows(dataset, rows, inputs.by_subject, grouping)), out)


def _keep_budget(rehearsal: Rehearsal, spec: Spec, model: Any, device: str) -> None:
    with reporting("Preparing and timing the fit"):
        if rehearsal.samples.ndim == 4:
            for backbone, size in dict.fromkeys(own for part in _fitted(spec) for own in cached_backbones(part)):
                rehearsal.extract(backbone, size, device)
        cuts = rehearsal.shorten(model)
    if cuts:
        say(f"The budget allows {' and '.join(cuts)}. The training runs its whole schedule in that shorter length.")
    else:
        say("The budget allows the whole training.")


def _fitted(spec: Spec) -> list[Spec]:
    return [spec, *(part for member in spec.members for part in _fitted(member))]


def predictions(model_path: Path, source: str, trust: Sequence[str], exclude: Sequence[str] = ()) -> list[list[Any]]:
    """A header and one row a sample. A file that could not be read has a row too, with the reason."""
    saved = read_saved(model_path, trust)
    classes = saved.model.classes_.tolist()
    dataset = load_unlabelled(source, saved.form, exclude)
    name_skipped(dataset)
    probabilities = saved.probabilities(take(dataset.images, np.arange(len(dataset.names))))
    rows: list[list[Any]] = [["path", "label", "confidence", *(f"p({name})" for name in classes), "problem"]]
    for name, row, best in zip(
        dataset.names, probabilities.round(4).tolist(), probabilities.argmax(axis=1), strict=True
    ):
        rows.append([name, classes[best], row[best], *row, ""])
    rows += [[skipped.name, "", "", *[""] * len(classes), skipped.reason] for skipped in dataset.skipped]
    # A table's rows keep their places, so that the labels can be pasted beside it.
    if all(re.fullmatch(r"row \d+", name) for name in dataset.names):
        rows[1:] = sorted(rows[1:], key=lambda row: (not row[0].startswith("row "), len(row[0]), row[0]))
    return rows
