"""What the learner of a spec declares, found without importing torch."""

from dataclasses import replace

from evolab.learners.declaration import Declaration
from evolab.learners.registry import ADAPTED, LEARNERS, MODULE_TRAINER, UNDECLARED, declaration_of, lookup
from evolab.study.identity.plugins import TORCH_LIBRARIES, outline

IMPORTED = "predictions"  # the `kind` of predictions that were made outside evolab
_BUILT_IN = {registration.path.replace(":", "."): kind for kind, registration in LEARNERS.items()}


def declared(kind: str, importing: bool = True) -> Declaration:
    """What the learner `kind` declares.

    Only a plug-in that sets its own `declaration` is imported. For any other, the base classes in its source decide.

    Parameters:
        kind: The `kind` of a spec.
        importing (default True): If false, no plug-in is imported, and its own `declaration` is not read.
    """
    if kind == IMPORTED:
        return Declaration(path_parameters=("path",))
    if kind in LEARNERS:
        return declaration_of(kind)
    plugin = outline(lookup(kind).path)
    if importing and "declaration" in plugin.attributes:
        return declaration_of(kind)
    for base in plugin.bases:
        if base in _BUILT_IN:
            return replace(declaration_of(_BUILT_IN[base]), lineup=None)
    if "evolab.learners.base.Learner" in plugin.bases:
        return UNDECLARED
    if "forward" in plugin.attributes or any(base.partition(".")[0] in TORCH_LIBRARIES for base in plugin.bases):
        return replace(declaration_of(MODULE_TRAINER), lineup=None)
    # A classifier that has a parameter of that name gets its value as it is.
    return UNDECLARED if ADAPTED.backbone and ADAPTED.backbone.parameter in plugin.parameters else ADAPTED
