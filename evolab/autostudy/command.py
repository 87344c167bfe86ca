"""`evolab.compare`: draft a study, time it, cut it to the budget, run it and save it."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import filterfalse
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from evolab.autostudy.cutting import Cut, cut_to_budget
from evolab.autostudy.draft import FOLDS, Draft, possible_folds, protocols_for, relative_name
from evolab.autostudy.lineups import add_learner, add_question, default_lineup
from evolab.data.named.catalogue import NAMED
from evolab.deciding import parse_budget, run_until_decided, why_it_stopped
from evolab.devices import resolve_device
from evolab.errors import InputError
from evolab.folders import numbered
from evolab.lab import REPORT_SECONDS, check_machine, final_folder, local_pool, publish
from evolab.report.advice import parse_latency
from evolab.report.folder.placement import ADVICE, REPORTS, check_usable, held_record, variant
from evolab.report.view import Report
from evolab.study.definition.nones import with_none_words
from evolab.study.definition.options import Options, data_name, id_list, override_list
from evolab.study.definition.schema import parse_study
from evolab.study.executors.jobs import Executor
from evolab.study.inputs import Inputs, load_inputs
from evolab.study.progress import say
from evolab.study.runner import OUT_OF_TIME, Run

LAST_CALL = 1.1  # of the budget: what still runs then is left out
EARLY_CHANGES = ("data.", "metric=")  # these are applied before the data is read


def compare(
    path: str | Path,
    *,
    learners: Sequence[str] | str = (),
    a: str | None = None,
    b: str | None = None,
    budget: str | float = "5m",
    max_latency: str | float | None = None,
    metric: str | None = None,
    out: str | Path | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    force: bool = False,
    **reading: Any,
) -> Report:
    """Find the best learner for some data, or whether `a` beats `b`, within a time budget.

    This drafts a study, times its learners, cuts it to the budget and runs it. The report's folder also gets the
    study file, which `evolab.run` repeats to the same result.

    Parameters:
        path: The data, as a path or the name of a dataset.
        learners (default ()): The learners to run instead of the default line-up, as a list or with commas between
            them. Each is written as "cnn", "5xcnn", "cnn+xgboost", "stacking(cnn+xgboost)" or "package.module:Class".
        a (default None): Ask only whether this learner beats `b`. Networks also get controls of the same size and of
            the same training compute.
        b (default None): The learner that `a` is compared with.
        budget (default '5m'): How long it may take, such as "90s", "1h" or a number of seconds.
        max_latency (default None): How long predicting one image may take, such as "20ms" or a number of seconds.
            The report's `advice` then names the best learner within that limit.
        metric (default None): What the learners aim at and are judged by, "accuracy" or "balanced_accuracy". None
            chooses the second if the classes are imbalanced.
        out (default None): The report's folder. None chooses one under reports/.
        set (default ()): Changes to the drafted study, such as {"learners.cnn.epochs": 10} or ["threads=2"].
        seed (default 0): The seed of all splits and fits.
        device (default 'auto'): Where networks and searches run: "auto", "cpu", "cuda" or "mps".
        jobs (default None): How many trials run at once. None runs as many as the cores and the memory allow.
        force (default False): Replace whatever is in the report's folder.
        **reading: How to read the data, as in `evolab.load`, such as `size=64` or `group_column="patient"`.

    Returns:
        The `Report`, with its `folder`, `markdown` and `results`.

    Raises:
        InputError: The data or an option cannot be used, or no learner fits the budget.
    """
    start, seconds, names = time.monotonic(), parse_budget(budget), id_list(learners)
    limit = None if max_latency is None else parse_latency(max_latency)
    if bool(a) != bool(b) or (a and names):
        raise InputError("Give either --learners, or both --a and --b.")
    check_machine(device, jobs)
    device, source = resolve_device(device), data_name(path)
    # Another line-up is another study, and leaves the last one's report alone.
    stem = _slug("_".join([Path(source).absolute().stem, *([a, "vs", b] if a and b else names)]))[:120]
    changes = override_list({"metric": metric} if metric else {}) + override_list(set)
    folder = _folder(source, stem, Options(set=changes, seed=seed or None), out, force)
    data = {key: value for key, value in reading.items() if value is not None} | {"name": _data_name(source, folder)}
    study = parse_study(with_none_words({"seed": seed, "data": data}))
    draft = Draft(study, folder / f"{stem}.toml", automatic=not (a or names))
    # The other changes may name learners, which can be chosen only when the data has been read.
    draft.override([change for change in changes if change.startswith(EARLY_CHANGES)])
    inputs = load_inputs(draft.file)
    if not force:
        draft.check_replaceable()
    _choose_experiment(draft, inputs, names, a, b)
    draft.override([change for change in changes if not change.startswith(EARLY_CHANGES)])
    folds = possible_folds(inputs.layout)
    if "cv" in draft.study.protocols and folds < FOLDS:
        draft.note(f"The smallest class has too few separate images or groups for more than {folds} folds.")
    lineup = list(draft.study.learners)
    Run(draft.file, inputs, device)  # refuses what cannot be split, before any time is spent

    with closing(local_pool(draft.file, inputs, device, jobs)) as pool:
        cut = cut_to_budget(draft, inputs, device, pool, start, seconds)
        if not cut.thinned:
            run = _run(draft, cut, inputs, device, pool, start, seconds)
    if cut.thinned:
        inputs = load_inputs(draft.file)
        _fit_folds(draft, inputs)
        with closing(local_pool(draft.file, inputs, device, jobs)) as pool:
            run = _run(draft, cut, inputs, device, pool, start, seconds)
    folder = final_folder(run, folder, force, [name for name in lineup if name not in draft.study.learners])
    draft.path = folder / draft.path.name
    run.file = draft.file
    publish(run, folder, force)
    draft.save()
    return Report(folder, limit)


def _choose_experiment(draft: Draft, inputs: Inputs, names: list[str], a: str | None, b: str | None) -> None:
    draft.file.make_plugins_importable()
    images = inputs.dataset.images.ndim == 4
    lineup = default_lineup(images) if draft.automatic else {}
    for name in names:
        add_learner(lineup, name, images)
    if a and b:
        draft.change(title=f"{a} against {b} on {inputs.dataset.name}", questions=add_question(lineup, a, b, images))
    else:
        draft.change(title=f"Which learner for {inputs.dataset.name}?")
    draft.change(learners=lineup, protocols=protocols_for(inputs.layout))


def _fit_folds(draft: Draft, inputs: Inputs) -> None:
    """Fewer samples may leave a class with fewer groups than there are folds."""
    protocol, folds = draft.study.protocols.get("cv"), possible_folds(inputs.layout)
    if protocol and protocol.folds and protocol.folds > folds:
        draft.change(protocols=draft.study.protocols | {"cv": replace(protocol, folds=folds)})


def _run(draft: Draft, cut: Cut, inputs: Inputs, device: str, pool: Executor, start: float, seconds: float) -> Run:
    """The first round, and then further ones while they may decide the answer."""
    planned, began, end = draft.study, time.monotonic(), start + seconds - REPORT_SECONDS
    run = _first_round(draft, inputs, device, pool, start + LAST_CALL * seconds)
    now = time.monotonic()
    # The pilot's estimate can be far too high, and a control is worth more than further rounds without it.
    if cut.whole and draft.study == planned and not run.failures and cut.can_be_undone(now - began, end - now):
        draft.study = cut.whole
        run = _first_round(draft, inputs, device, pool, start + LAST_CALL * seconds)
    run, cut_short = run_until_decided(run, pool, end)
    draft.study = run.file.study
    if cut_short:
        draft.note(why_it_stopped(run, cut_short))
    else:
        say(why_it_stopped(run, cut_short))
    return run


def _first_round(draft: Draft, inputs: Inputs, device: str, pool: Executor, deadline: float) -> Run:
    run = Run(draft.file, inputs, device)
    say(f"Running {', '.join(draft.study.learners)}: {run.summary()}")
    run.complete(pool, deadline - REPORT_SECONDS)
    left_out = {run.plan.owners[key]: failure for key, failure in run.failures.items() if failure.not_run}
    if not left_out:
        return run
    for failure in dict.fromkeys(left_out.values()):
        names = [name for name, own in left_out.items() if own == failure]
        late = failure == OUT_OF_TIME
        draft.drop(names, "the budget ran out; give a larger --budget" if late else failure.cause.rstrip("."))
    # What is left is cached, but for the ensemble of the members that remain.
    failures, run = run.failures, Run(draft.file, inputs, device)
    run.failures |= {key: failure for key, failure in failures.items() if key in run.plan.tasks}
    run.complete(pool)
    return run


def _folder(source: str, stem: str, options: Options, out: str | Path | None, force: bool) -> Path:
    """A comparison replaces only an earlier one of the same path. More photos there are not other data."""

    def is_anothers(folder: Path) -> bool:
        old = held_record(folder)
        if force or old is None:
            return False
        saved = folder / f"{stem}.toml"
        return not (saved.is_file() and old.definition["data"]["name"] == _data_name(source, folder))

    if out and is_anothers(Path(out)):
        raise InputError(f"{out} holds a report of another study, or from other data. {ADVICE}")
    folder = Path(out) if out else next(filterfalse(is_anothers, numbered(variant(REPORTS / stem, options))))
    check_usable(folder, force)
    return folder


def _data_name(source: str, folder: Path) -> str:
    return source if source in NAMED else relative_name(source, folder)


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_") or "data"
