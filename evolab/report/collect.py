"""From a finished run to the evidence that its report keeps."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

import evolab
from evolab.backbones.pretraining import overlap
from evolab.data.dataset import Dataset
from evolab.fingerprints import digest
from evolab.learners.result_tables import BEST_LOSS, SEARCH
from evolab.report import data_rules
from evolab.report.analysis import design_of
from evolab.report.declared_tables import averaged, declarations_for, declared_by_plugins, figures, table_fault
from evolab.report.identities import Identities
from evolab.report.record import (
    DataFacts,
    Evidence,
    Failed,
    Grouped,
    LearnerFacts,
    ProtocolFacts,
    Record,
    rounded,
)
from evolab.report.suspects import suspects
from evolab.stats.outcomes import Outcomes
from evolab.stats.set_scores import full_outcomes
from evolab.study.definition.options import portable
from evolab.study.definition.resolving import backbones
from evolab.study.definition.schema import Study, table_of
from evolab.study.definition.specs import Spec
from evolab.study.definition.sweeps import Sweeps
from evolab.study.identity.revisions import revisions_of
from evolab.study.identity.sources import named_files
from evolab.study.inputs import Inputs
from evolab.study.protocols.layout import Splits, leaked
from evolab.study.runner import Run
from evolab.study.trial import Trial

LISTED = 30  # sets of copies that a report names; `evolab inspect` names them all


def collect(run: Run) -> Evidence:
    """The last step that needs the run, its trials and its images."""
    file, dataset, layout = run.file, run.inputs.dataset, run.inputs.layout
    protocols, finished = {}, {}
    for protocol, splits in run.protocols.items():
        failures = {name: failure for name in splits.learners if (failure := run.failure_of(protocol, name))}
        finished[protocol] = trials = {
            name: [[run.trials[task.key] for task in replicas] for replicas in runs]
            for name, runs in run.plan.runs[protocol].items()
            if name not in failures
        }
        learners = {name: _learner(run, run.specs[name], runs) for name, runs in trials.items()}
        for name in undiagnosed(file.study, protocol, learners):
            learners[name] = replace(learners[name], tables={}, declared=(), malformed={})
        protocols[protocol] = ProtocolFacts(
            splits.kind,
            splits.settings,
            splits_digest(splits),
            [split.seed for split in splits.splits],
            [len(split.train) for split in splits.splits],
            [len(split.test) for split in splits.splits],
            learners,
            {name: Failed(failure.cause, failure.not_run) for name, failure in failures.items()},
        )
    inputs = {portable(path): found for spec in run.specs.values() for path, found in named_files(spec).items()}
    data, options = data_facts(run.inputs), file.options.portable()
    methods = {name: run.planner.method_of(run.specs[name]) for facts in protocols.values() for name in facts.learners}
    record = Record(
        evolab=evolab.__version__,
        study=file.name,
        source=file.portable_source,
        options=options,
        definition=portable(file.table),
        revisions=revisions_of(file.study, methods.values(), data.imbalanced, layout.units) | data_rules.REVISIONS,
        plugins={name: method.source for name, method in methods.items() if method.source},
        data=data,
        protocols=protocols,
        names={},
        inputs=inputs,
        pictures=[],
    )
    tests = {name: [split.test for split in splits.splits] for name, splits in run.protocols.items()}
    leaks = {name: [leaked(split, layout) for split in splits.splits] for name, splits in run.protocols.items()}
    evidence = Evidence(record, layout, tests, leaks, {}, Identities.of(dataset))
    evidence.outcomes.update({name: _outcomes(evidence, name, trials) for name, trials in finished.items()})
    return with_names(evidence, dataset)


def undiagnosed(study: Study, protocol: str, learners: Iterable[str]) -> set[str]:
    """A sweep's points have no diagnostics, and a learning curve has them at its largest size only."""
    smaller = table_of(protocol) != protocol != study.points_of(table_of(protocol))[-1]
    return set(learners) if smaller else set(learners).intersection(Sweeps(study).added(protocol))


def with_names(evidence: Evidence, dataset: Dataset) -> Evidence:
    """With the names of the rows that its report mentions."""
    record, data, tests, leaks = evidence.record, evidence.record.data, evidence.tests, evidence.leaks
    rows = {row for copies in [*data.duplicates[:LISTED], *data.conflicts[:LISTED]] for row in copies}
    rows |= {row for grouped in data.grouped for example in grouped.examples for row in example}
    rows |= {suspect.row for suspect in suspects(evidence)}
    for name, facts in record.protocols.items():
        if facts.kind == "fixed":
            rows |= set(tests[name][0][leaks[name][0]][:LISTED].tolist())
    names = {row: dataset.names[row] for row in sorted(rows)}
    return dataclasses.replace(evidence, record=replace(record, names=names))


def splits_digest(splits: Splits) -> str:
    """A fingerprint of the rows of all splits."""
    return digest([[digest(rows.astype("<i8").tobytes()) for rows in (s.train, s.test)] for s in splits.splits])


def data_facts(inputs: Inputs) -> DataFacts:
    """What a report keeps of the dataset and its audit."""
    dataset, audit = inputs.dataset, inputs.audit
    return DataFacts(
        dataset.name,
        dataset.fingerprint,
        len(dataset.labels),
        list(dataset.classes),
        list(dataset.images.shape[1:]),
        list(audit.class_counts),
        audit.imbalanced,
        dataset.family,
        inputs.stands_in_for,
        [(skipped.name, skipped.reason) for skipped in dataset.skipped],
        [list(rows) for rows in audit.duplicates],
        [list(rows) for rows in audit.conflicts],
        [
            Grouped(each.reason, sum(map(len, each.sets)), len(each.sets), [list(rows[:4]) for rows in each.sets[:3]])
            for each in inputs.groupings
        ],
        list(audit.one_scene),
    )


def _outcomes(evidence: Evidence, protocol: str, trials: dict[str, list[list[Trial]]]) -> dict[str, list[Outcomes]]:
    design, tests, splits = design_of(evidence, protocol), evidence.tests[protocol], [*map(len, trials.values())]
    return {
        name: full_outcomes(design, [np.stack([trial.probabilities for trial in own]) for own in runs], tests, splits)
        for name, runs in trials.items()
    }


def _learner(run: Run, spec: Spec, runs: list[list[Trial]]) -> LearnerFacts:
    trials = [replicas[0] for replicas in runs]
    tables, malformed, candidates = {}, {}, 1
    own = declared_by_plugins(spec, list(trials[0].tables))
    for name, first in trials[0].tables.items():
        each = [trial.tables[name] for trial in trials if name in trial.tables]
        if fault := next(filter(None, map(table_fault, each)), ""):
            malformed[name] = fault
            continue
        ways = declarations_for(name, first, own)
        table = averaged(each, ways)
        if rows := max(map(len, table.values()), default=0):
            tables[name] = table
        if any(way.lists_candidates for way in ways):
            candidates = max(candidates, rows)
    used = [name for part in spec.walk() for name in backbones(part.kind, part.parameters, part.tune)]
    overlaps = sorted({warning for name in used if (warning := overlap(name, run.inputs.dataset.family))})
    parameters, operations, training = (round(count) for count in np.mean([trial.size for trial in trials], axis=0))
    return LearnerFacts(parameters, operations, training, candidates, overlaps, tables, own, malformed, _final(runs))


def _final(runs: list[list[Trial]]) -> list[float]:
    """Each split's final search loss, as a mean over its replicas. Empty unless every fit has a finite one."""
    curves = [[figures(trial.tables.get(SEARCH.name), BEST_LOSS.column) for trial in replicas] for replicas in runs]
    losses = [np.mean([curve[-1] if curve else np.nan for curve in replicas]) for replicas in curves]
    return rounded(losses, 6) if np.isfinite(losses).all() else []
