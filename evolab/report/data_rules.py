"""The rules by which evolab reads a dataset: which photos are related, and whether they may be mirrored.

A new revision of a rule changes the results on some data only. So `check` applies today's rule to the data, and minds
the revision only where the outcome differs from the report's.
"""

from collections.abc import Iterator

import numpy as np

from evolab.data.audit.findings import audit
from evolab.data.dataset import Dataset
from evolab.data.rows import take
from evolab.learners.declaration import holds
from evolab.learners.result_tables import INPUT, TRAINING
from evolab.report.changes import new_revision, some
from evolab.report.declared_tables import figures
from evolab.report.record import Evidence
from evolab.study.definition.declarations import declared
from evolab.study.definition.nones import NONE_WORDS
from evolab.study.definition.schema import Study
from evolab.study.protocols.splitting import make_splits

GROUPING, MIRRORING = "grouping", "mirroring"
REVISIONS = {GROUPING: 2, MIRRORING: 3}
SPLITS_TRIED = 10


def changed_rules(evidence: Evidence, dataset: Dataset) -> Iterator[str]:
    """How today's rules for grouping and mirroring treat this data differently from the report's."""
    record = evidence.record
    if dataset.images.ndim != 4:
        return
    for rule, outcome in ((GROUPING, _regrouped), (MIRRORING, _remirrored)):
        if record.revision_of(rule) != REVISIONS[rule] and (change := outcome(evidence, dataset)):
            yield f"{new_revision(rule, REVISIONS[rule], record)}, so {change}"


def can_be_rescored(evidence: Evidence) -> bool:
    """Groups do not move the data's own split. They only decide which of its test images count."""
    study, protocols = evidence.study, evidence.record.protocols.values()
    # A gallery has pictures only of the mistakes that counted before.
    return all(facts.kind == "fixed" for facts in protocols) and not study.sealed and not study.report.gallery


def _regrouped(evidence: Evidence, dataset: Dataset) -> str:
    before, now = evidence.layout.units, audit(dataset).units
    _, both, sizes = np.unique(before * (now.max() + 1) + now, return_inverse=True, return_counts=True)
    moved = (sizes[both] != np.bincount(before)[before]) | (sizes[both] != np.bincount(now)[now])
    if not moved.any():
        return ""
    remedy = "; `evolab check --rewrite` scores it again" if can_be_rescored(evidence) else ""
    return f"{moved.sum():,} images are grouped differently{remedy}"


def _remirrored(evidence: Evidence, dataset: Dataset) -> str:
    from evolab.data.mirroring import mirroring_keeps_labels

    record, study, layout = evidence.record, evidence.study, evidence.layout
    if study.sealed and layout.lots is None:  # its splits cannot be made any more, which `check` says already
        return ""
    changed = []
    for protocol, made in make_splits(study, layout, record.options.confirm).items():
        facts = record.protocols[protocol].learners if protocol in record.protocols else {}
        # Revision 1 left no note, and mirrored everything but MNIST.
        unnoted = record.data.family != "mnist"
        flipped = {
            name: (figures(own.tables.get(INPUT), "flips") or [unnoted])[0]
            for name, own in facts.items()
            if "epoch" in own.tables.get(TRAINING, {}) and _tests_mirroring(study, name)
        }
        if flipped:
            trained = {split.train.tobytes(): split.train for split in made.splits[:SPLITS_TRIED]}.values()
            keeps = [
                mirroring_keeps_labels(take(dataset.images, r), layout.labels[r], layout.units[r]) for r in trained
            ]
            changed += [name for name, share in flipped.items() if not np.isclose(share, np.mean(keeps), atol=0.05)]
    return f"the flips in training have changed for {some(list(dict.fromkeys(changed)))}" if changed else ""


def _tests_mirroring(study: Study, learner: str) -> bool:
    entry = study.learners[learner]
    if entry.members:  # only an ensemble with one voter, its last member, has that network's tables
        return _tests_mirroring(study, entry.members[-1].of)
    given = {name: value for name, value in entry.parameters.items() if value not in NONE_WORDS}
    return holds(declared(entry.kind, importing=False).tests_mirroring, given)
