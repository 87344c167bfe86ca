"""What the source of the users' own learners, strategies and operators says. Nothing here imports what it reads."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from evolab.errors import InputError
from evolab.learners.registry import plugins
from evolab.study.identity.syntax import Definition, parse

DISTRIBUTIONS = {
    "sklearn": ["scikit-learn"],
    "PIL": ["pillow"],
    "xgboost": ["xgboost", "xgboost-cpu"],
    **{name: [name] for name in ("numpy", "scipy", "torch", "torchvision", "timm", "deap", "evotorch", "optuna")},
}
TORCH_LIBRARIES = ("torch", "torchvision", "timm")


@dataclass(frozen=True)
class PluginSource:
    """The files of some plug-ins, and the other modules that those import."""

    files: dict[str, Path]  # the plug-ins' whole packages, and the user's own modules that they import
    imports: frozenset[str]  # all else that they import

    @property
    def uses_torch(self) -> bool:
        """Whether it imports torch, or a library that rests on torch."""
        return any(name.partition(".")[0] in TORCH_LIBRARIES for name in self.imports)

    @property
    def makes_learners(self) -> bool:
        """Whether it can call `evolab.learner`, and so run a learner that it does not import."""
        return any(parse(file).makes_learners for file in self.files.values())


def plugin_source(modules: set[str]) -> PluginSource:
    """Find the source of these modules, and of the user's own modules that they import."""
    files: dict[str, Path] = {}
    imports, waiting, seen = set(), sorted(modules), set()
    while waiting:
        module = waiting.pop()
        top = module.partition(".")[0]
        path = None if top in DISTRIBUTIONS or top in sys.stdlib_module_names or top == "evolab" else _top_level(top)
        if path is None and module in modules and top not in DISTRIBUTIONS:
            raise InputError(f"Cannot find the module {module!r}. Put it beside the study file, or install it.")
        if path is None or (module not in modules and "site-packages" in path.parts):
            imports.add(module)
        elif top not in seen:
            seen.add(top)
            for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
                files[file.relative_to(path.parent).as_posix()] = file
                waiting += _needed_modules(file)
    return PluginSource(files, frozenset(imports))


def outline(path: str) -> Definition:
    """The class or function at the import path `path`, together with its base classes in the plug-in's own source.

    The `bases` of the result are the paths of the class itself and of all its ancestors that the source names.
    """
    files = plugin_source({path.partition(":")[0]}).files.values()
    definitions = [pair for file in files for pair in parse(file).definitions.items()]
    parameters: set[str] = set()
    attributes: set[str] = set()
    ancestors = [path.replace(":", ".")]
    for ancestor in ancestors:  # which grows meanwhile
        for name, found in definitions:
            if name == ancestor.rpartition(".")[2]:
                if "__init__" not in attributes:
                    parameters |= found.parameters
                attributes |= found.attributes
                ancestors += [base for base in found.bases if base not in ancestors]
    return Definition(frozenset(parameters), tuple(ancestors), frozenset(attributes))


def is_import_path(text: str) -> bool:
    """Whether `text` has the form "module:name", and that module exists."""
    module, colon, _ = text.partition(":")
    return bool(colon) and module != "timm" and _top_level(module) is not None


def _needed_modules(file: Path) -> list[str]:
    """Those that it imports, and those of the plug-ins that it may ask evolab for by name."""
    syntax = parse(file)
    modules = list(syntax.imports)
    if syntax.makes_learners:
        paths = [entry.path for name, entry in plugins().items() if name in syntax.texts]
        modules += [path.partition(":")[0] for path in (*paths, *sorted(filter(is_import_path, syntax.texts)))]
    return modules


def _top_level(module: str) -> Path | None:
    """The file of a top-level module, or the folder of a package."""
    top = module.partition(".")[0]
    if not top.isidentifier() or top == "__main__":
        return None
    found = PathFinder.find_spec(top) or find_spec(top)
    if found is None or not (found.submodule_search_locations or found.has_location):
        return None
    return Path(next(iter(found.submodule_search_locations or [str(found.origin)])))
