"""What a report asks of the code: is this still the same method? The store's key asks more; see `sources`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evolab.data.balancing import BALANCED_ACCURACY
from evolab.fingerprints import source_digest
from evolab.learners.bootstrap import GROUPED, grouped_share
from evolab.learners.registry import LEARNERS, MODULE_TRAINER, TUNER, declaration_of
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.schema import Study
from evolab.study.definition.specs import Spec
from evolab.study.identity.sources import source_of_plugins, texts_in
from evolab.study.identity.syntax import parse

# The parts of evolab that are not learners, and that results rest on. Each goes up as a learner's revision does.
ADAPTER, TORCH_MODULE, SEAL = "adapter", "torch_module", "sealed"
BALANCING, GROUP_BOOTSTRAP = "balancing", "group_bootstrap"
PARTS = {ADAPTER: 1, TORCH_MODULE: 2, SEAL: 2, BALANCING: 2, GROUP_BOOTSTRAP: 2}


@dataclass(frozen=True)
class Method:
    """What computes a learner's results."""

    parts: frozenset[str]  # the built-in learners and other parts of evolab that compute it
    source: str  # a fingerprint of the user's own code; empty if there is none


def method_of(spec: Spec) -> Method:
    """The method of a spec, its members and its match included."""
    specs, plugin = list(spec.walk()), source_of_plugins([spec])
    parts = {part.kind if part.kind in LEARNERS else ADAPTER for part in specs if part.kind != IMPORTED}
    if any(part.tune for part in specs):
        parts.add(TUNER)
    if plugin.uses_torch:
        parts |= {TORCH_MODULE, MODULE_TRAINER}
    parts |= {name for name, entry in LEARNERS.items() if entry.path.partition(":")[0] in plugin.imports}
    if plugin.makes_learners:
        named = {text for file in plugin.files.values() for text in parse(file).texts}
        named.update(texts_in([[part.parameters, part.tune] for part in specs]))
        parts |= named & LEARNERS.keys() or LEARNERS.keys()
    return Method(frozenset(parts), source_digest(plugin.files) if plugin.files else "")


def revisions_of(
    study: Study, methods: Iterable[Method], imbalanced: bool = False, units: np.ndarray | None = None
) -> dict[str, int]:
    """Today's revision of each part that the study and these methods use, on data with such classes and units."""
    used = {part for method in methods for part in method.parts} | ({SEAL} if study.sealed else set())
    if study.metric_for(imbalanced) == BALANCED_ACCURACY:
        used.add(BALANCING)
    bootstraps = any(declaration_of(part).bootstraps for part in used if part in LEARNERS)
    # The groups may be commoner among one split's training rows than in all the data.
    if bootstraps and units is not None and grouped_share(units) >= GROUPED / 2:
        used.add(GROUP_BOOTSTRAP)
    return {part: PARTS[part] if part in PARTS else LEARNERS[part].revision for part in sorted(used)}
