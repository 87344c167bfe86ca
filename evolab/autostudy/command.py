"""`evolab.compare`: draft a study, time it, cut it to the budget, run it and save it."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from evolab.autostudy.budget import FULL_EPOCHS, fit_budget
from evolab.autostudy.draft import FOLDS, Draft, possible_folds, protocol_for, relative_name
from evolab.autostudy.lineups import Tables, add_learner, add_question, default_lineup
from evolab.autostudy.pilot import PILOT_EPOCHS, pilot_rows, time_backbone, time_learners
from evolab.data.named.catalogue import NAMED
from evolab.deciding import parse_budget, run_until_decided, why_it_stopped
from evolab.devices import resolve_device
from evolab.errors import InputError
from evolab.folders import numbered
from evolab.lab import REPORT_SECONDS, check_machine, final_folder, local_pool, publish
from evolab.report.folder.placement import ADVICE, REPORTS, check_usable, held_record, variant
from evolab.report.view import Report
from evolab.study.definition.options import Options, data_name, id_list, override_list
from evolab.study.definition.resolving import backbones
from evolab.study.definition.study_file import study_from
from evolab.study.executors.jobs import Executor, Failure
from evolab.study.inputs import Inputs, load_inputs
from evolab.study.progress import say
from evolab.study.runner import OUT_OF_TIME, Run

PLANNED_SHARE = 0.85  # of the time left; estimates err, and workers idle at the end
LAST_CALL = 1.1  # of the budget: what still runs then is left out


def compare(
    path: str | Path,
    *,
    learners: Sequence[str] | str = (),
    a: str | None = None,
    b: str | None = None,
    budget: str | float = "5m",
    metric: str | None = None,
    out: str | Path | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    seed: int = 0,
    device: str = "auto",
    jobs: int | None = None,
    force: bool = False,
    **reading: Any,
) -> Report:
    """Which learner is best for the data at `path`, or does `a` beat `b`? `reading` goes to `evolab.load`.

    The learners aim at `metric` and are judged by it: "accuracy", or "balanced_accuracy", which is the default where
    the classes are imbalanced.
    """
    start, seconds, names = time.monotonic(), parse_budget(budget), id_list(learners)
    if bool(a) != bool(b) or (a and names):
        raise InputError("Give either --learners, or both --a and --b.")
    check_machine(device, jobs)
    device, source = resolve_device(device), data_name(path)
    # Another line-up is another study, and leaves the last one's report alone.
    stem = _slug("_".join([Path(source).absolute().stem, *([a, "vs", b] if a and b else names)]))[:120]
    changes = override_list({"metric": metric} if metric else {}) + override_list(set)
    folder = _folder(source, stem, Options(set=changes, seed=seed or None), out, force)
    data = {"name": _data_name(source, folder)}
    data |= {key: value for key, value in reading.items() if value is not None}
    draft = Draft({"seed": seed, "data": data, "learners": {"cnn": {}}}, folder / f"{stem}.toml")
    _apply(draft, [change for change in changes if change.startswith(("data.", "metric="))])
    inputs = load_inputs(draft.file)
    if not force:
        draft.check_replaceable()

    images, tables = inputs.dataset.images.ndim == 4, Tables()
    protocol, settings = protocol_for(inputs)
    draft.table = {"title": f"Which learner for {inputs.dataset.name}?"} | draft.table
    draft.table |= {"protocols": {protocol: settings}, "learners": tables}
    if a and b:
        draft.table |= {"title": f"{a} against {b} on {inputs.dataset.name}"}
        draft.table["questions"] = add_question(tables, a, b, images)
    for name in names:
        add_learner(tables, name, images)
    automatic = not tables
    tables |= default_lineup(images) if automatic else {}
    _apply(draft, changes)
    if settings.get("folds", FOLDS) < FOLDS:
        draft.note(f"The smallest class has too few separate images or groups for more than {settings['folds']} folds.")
    lineup = list(draft.table["learners"])
    Run(draft.file, inputs, device)  # refuses what cannot be split, before any time is spent

    with closing(local_pool(draft.file, inputs, device, jobs)) as pool:
        thinned = _cut_to_budget(draft, inputs, device, pool, automatic, start, seconds)
        if not thinned:
            run = _run(draft, inputs, device, pool, start, seconds)
    if thinned:
        inputs = load_inputs(draft.file)
        _fit_folds(draft, inputs)
        with closing(local_pool(draft.file, inputs, device, jobs)) as pool:
            run = _run(draft, inputs, device, pool, start, seconds)
    folder = final_folder(run, folder, force, [name for name in lineup if name not in draft.table["learners"]])
    draft.path = folder / draft.path.name
    run.file = draft.file
    report = publish(run, folder, force)
    draft.save()
    return report


def _cut_to_budget(
    draft: Draft,
    inputs: Inputs,
    device: str,
    pool: Executor,
    automatic: bool,
    start: float,
    seconds: float,
) -> bool:
    """Time the draft and fix the budget's choices in it. Returns whether the data has been thinned."""
    dataset, entries = inputs.dataset, draft.file.study.learners
    say(f"{dataset.name}: {len(dataset.labels):,} samples in {len(dataset.classes)} classes. Timing the learners.")
    rows = pilot_rows(dataset.labels, int(min(256, seconds)))
    feature_seconds = 0.0
    for backbone in {name for entry in entries.values() for name in backbones(entry.kind, entry.parameters)}:
        timing = time_backbone(backbone, device, rows, pool) if dataset.images.ndim == 4 else 0.0
        if not isinstance(timing, Failure):
            feature_seconds += timing * (len(dataset.labels) - len(rows))
            continue
        if automatic:
            draft.use_pixels(backbone)
        users = [n for n, e in draft.file.study.learners.items() if backbone in backbones(e.kind, e.parameters)]
        draft.drop(users, timing.cause.rstrip("."))

    networks, too_long = draft.networks, f"too slow for the budget of {seconds:g} s"
    _apply(draft, [f"learners.{name}.epochs={PILOT_EPOCHS}" for name in networks])
    pilot = Run(draft.file, inputs, device)
    pilot.check_learners(pool)
    timed = time_learners(pilot, rows, pool, time.monotonic() + 0.3 * seconds)
    draft.drop([name for name, cost in timed.items() if cost is None], too_long)
    learners = draft.table["learners"]
    costs = {name: cost for name, cost in timed.items() if cost and name in learners}
    scaled = {name for name in costs if name in networks or learners[name].get("like") in networks}
    costs = {name: replace(cost, by_epoch=name in scaled) for name, cost in costs.items()}
    asked = "questions" in draft.table
    optional = [name for name in list(costs)[1:] if "match" in learners[name] or not asked]
    available = PLANNED_SHARE * pool.slots * (start + seconds - REPORT_SECONDS - time.monotonic())
    counts = inputs.audit.class_counts
    choice = fit_budget(costs, feature_seconds, counts, optional, available)

    draft.drop(choice.dropped, too_long)
    networks = [name for name in networks if name in draft.table["learners"]]
    _apply(draft, [f"learners.{name}.epochs={choice.epochs}" for name in networks])
    if networks and choice.epochs < FULL_EPOCHS:
        draft.note(f"The budget allowed {choice.epochs} of the usual {FULL_EPOCHS} epochs for {', '.join(networks)}.")
    if choice.per_class >= max(counts):
        return False
    tested = float(inputs.layout.official_test.mean())
    draft.table["data"]["per_class"] = max(2, round(choice.per_class * (1 - tested)))
    if tested:
        draft.table["data"]["test_per_class"] = max(2, round(choice.per_class * tested))
    draft.note(f"The budget allowed at most {choice.per_class:,} samples a class, the first by name.")
    return True


def _fit_folds(draft: Draft, inputs: Inputs) -> None:
    """Fewer samples may leave a class with fewer groups than there are folds."""
    settings = draft.table["protocols"].get("cv")
    if settings:
        settings["folds"] = min(settings["folds"], possible_folds(inputs.layout))


def _run(draft: Draft, inputs: Inputs, device: str, pool: Executor, start: float, seconds: float) -> Run:
    """The first round, and then further ones while they may decide the answer."""
    run = _first_round(draft, inputs, device, pool, start + LAST_CALL * seconds)
    run, cut_short = run_until_decided(run, pool, start + seconds - REPORT_SECONDS)
    draft.table = run.file.table
    if cut_short:
        draft.note(why_it_stopped(run, cut_short))
    else:
        say(why_it_stopped(run, cut_short))
    return run


def _first_round(draft: Draft, inputs: Inputs, device: str, pool: Executor, deadline: float) -> Run:
    run = Run(draft.file, inputs, device)
    say(
        f"Running {', '.join(draft.table['learners'])}: {len(run.plan.tasks)} trials, {len(run.cached)} of them cached."
    )
    run.complete(pool, deadline - REPORT_SECONDS)
    left_out = {run.plan.owners[key]: failure for key, failure in run.failures.items() if failure.not_run}
    if not left_out:
        return run
    for failure in dict.fromkeys(left_out.values()):
        names = [name for name, own in left_out.items() if own == failure and name in draft.table["learners"]]
        late = failure == OUT_OF_TIME
        draft.drop(names, "the budget ran out; give a larger --budget" if late else failure.cause.rstrip("."))
    # What is left is cached, but for the ensemble of the members that remain.
    failures, run = run.failures, Run(draft.file, inputs, device)
    run.failures = {key: failure for key, failure in failures.items() if key in run.plan.tasks}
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


def _apply(draft: Draft, changes: list[str]) -> None:
    draft.table = study_from(draft.table, draft.path, Options(set=changes)).table


def _slug(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", text).strip("_") or "data"
