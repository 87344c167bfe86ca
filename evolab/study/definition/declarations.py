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
        importing (default True): If false, no plug-in is imported. A plug-in's own `declaration` is then unknown,
            so any of its parameters may be a path.
    """
    if kind == IMPORTED:
        return Declaration(path_parameters=("path",))
    if kind in LEARNERS:
        return declaration_of(kind)
    plugin = outline(lookup(kind).path)
    parent = next((_BUILT_IN[base] for base in plugin.bases if base in _BUILT_IN), None)
    if parent:
        inherited = replace(declaration_of(parent), lineup=None)
    elif "evolab.learners.base.Learner" in plugin.bases:
        inherited = UNDECLARED
    elif "forward" in plugin.attributes or any(base.partition(".")[0] in TORCH_LIBRARIES for base in plugin.bases):
        inherited = replace(declaration_of(MODULE_TRAINER), lineup=None)
        if inherited.size_parameter not in plugin.parameters:
            inherited = replace(inherited, size_parameter=None)
    elif ADAPTED.backbone and ADAPTED.backbone.parameter in plugin.parameters:
        inherited = UNDECLARED  # a classifier that has a parameter of that name gets its value as it is
    else:
        inherited = ADAPTED
    if "declaration" not in plugin.attributes:
        return inherited
    return declaration_of(kind) if importing else replace(inherited, path_parameters=tuple(plugin.parameters))
