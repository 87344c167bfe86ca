"""Fingerprints of the source code, libraries and files behind a result. Nothing here imports what it reads."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from evolab.errors import InputError
from evolab.learners.registry import ADAPTER, lookup
from evolab.study.digests import digest, file_digest
from evolab.study.files import PACKAGE
from evolab.study.lineup import backbones
from evolab.study.specs import IMPORTED, Spec
from evolab.study.syntax import parse

# These find things or word errors; no result depends on them.
BYSTANDERS = frozenset({"evolab.errors", "evolab.folders", "evolab.learners.registry", "evolab.learners.parameters"})
BACKBONE_MODULES = frozenset({"evolab.learners.backbone_features"})
DISTRIBUTIONS = {
    "sklearn": ["scikit-learn"],
    "PIL": ["pillow"],
    "xgboost": ["xgboost", "xgboost-cpu"],
    **{name: [name] for name in ("numpy", "scipy", "torch", "torchvision", "timm", "deap", "evotorch")},
}


@dataclass(frozen=True)
class Code:
    digest: str  # of the source alone, without comments, docstrings or layout
    libraries: frozenset[str]


def code_of(spec: Spec) -> Code:
    """All that computes `spec`, its members included."""
    modules = _modules(spec)
    roots = {module for module in modules if _is_own(module)}
    plugins = modules - roots
    pretrained = any(backbones(part.kind, part.parameters, part.tune) for part in spec.walk())
    files, libraries = _plugin_files(plugins)
    if plugins:
        roots |= {ADAPTER.partition(":")[0], *(name for name in libraries if _is_own(name))}
        if any(name.partition(".")[0] in ("torch", "torchvision", "timm") for name in libraries):
            roots.add(lookup("cnn").path.partition(":")[0])
    own, imported = _closure(frozenset(roots), BYSTANDERS if pretrained else BYSTANDERS | BACKBONE_MODULES)
    sources = {name: parse(path)[0] for name, path in (files | own).items()}
    foreign = {name.partition(".")[0] for name in libraries} - sys.stdlib_module_names - {"evolab"}
    return Code(digest(sources), frozenset(imported & DISTRIBUTIONS.keys() | foreign))


def versions(libraries: frozenset[str]) -> dict[str, list[str]]:
    return {name: _versions(name) for name in libraries}


def plugin_paths(specs: Iterable[Spec]) -> list[Path]:
    """The users' own modules and packages, which a cluster's workers must be sent."""
    files, _ = _plugin_files({module for spec in specs for module in _modules(spec) if not _is_own(module)})
    return sorted({path.parents[len(Path(name).parts) - 2] if "/" in name else path for name, path in files.items()})


def named_files(spec: Spec) -> dict[str, str]:
    """Digests of the files that parameters name, such as local weights or imported predictions."""
    found = {}
    for part in spec.walk():
        folders = backbones(part.kind, part.parameters, part.tune)
        for name in _texts([part.parameters, part.tune]):
            path = Path(name)
            if name in folders and path.is_dir():
                found[name] = digest([file_digest(file) for file in sorted(path.iterdir()) if file.is_file()])
            elif len(name) < 250 and path.is_file():
                beside = [path.with_name("config.json")] if name in folders else []
                found[name] = digest([file_digest(file) for file in (path, *beside) if file.is_file()])
    return found


def _modules(spec: Spec) -> set[str]:
    paths = ["evolab.study.trial"]
    for part in spec.walk():
        paths += ["evolab.study.imported"] if part.kind == IMPORTED else [lookup(part.kind).path]
        paths += [lookup("tuned").path] if part.tune else []
        paths += ["evolab.study.joining"] if part.members else []
        paths += [value for value in _texts([part.parameters, part.tune]) if _is_import_path(value)]
    return {path.partition(":")[0] for path in paths}


def _is_own(module: str) -> bool:
    return module.startswith("evolab.")


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _is_import_path(text: str) -> bool:
    module, colon, _ = text.partition(":")
    return bool(colon) and module != "timm" and _top_level(module) is not None


def _top_level(module: str) -> Path | None:
    """The file of a top-level module, or the folder of a package."""
    top = module.partition(".")[0]
    if not top.isidentifier() or top == "__main__":
        return None
    found = PathFinder.find_spec(top) or find_spec(top)
    if found is None or not (found.submodule_search_locations or found.has_location):
        return None
    return Path(next(iter(found.submodule_search_locations or [str(found.origin)])))


def _plugin_files(modules: set[str]) -> tuple[dict[str, Path], set[str]]:
    """The plug-ins' whole packages, and the user's own modules that they import; then the other imports."""
    files: dict[str, Path] = {}
    libraries, waiting, seen = set(), sorted(modules), set()
    while waiting:
        module = waiting.pop()
        top = module.partition(".")[0]
        path = None if top in DISTRIBUTIONS or top in sys.stdlib_module_names or top == "evolab" else _top_level(top)
        if path is None and module in modules and top not in DISTRIBUTIONS:
            raise InputError(f"Cannot find the module {module!r}. Put it beside the study file, or install it.")
        if path is None or (module not in modules and "site-packages" in path.parts):
            libraries.add(module)
        elif top not in seen:
            seen.add(top)
            for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
                files[file.relative_to(path.parent).as_posix()] = file
                waiting += [name for name in parse(file)[1] if not name.startswith(".")]
    return files, libraries


def _closure(roots: frozenset[str], skipped: frozenset[str]) -> tuple[dict[str, Path], set[str]]:
    """evolab's own modules that `roots` import, at any depth and inside functions too; then the other imports."""
    files: dict[str, Path] = {}
    libraries, waiting = set(), list(roots)
    while waiting:
        module = waiting.pop()
        top, *inner = module.split(".")
        if top != "evolab":
            libraries.add(top)
        elif module not in files and module not in skipped and inner:
            base = PACKAGE.joinpath(*inner)
            for path in (base.with_suffix(".py"), base / "__init__.py"):
                if path.is_file():
                    files[module] = path
                    package = module if path.stem == "__init__" else module.rpartition(".")[0]
                    waiting += [resolve_name(name, package) for name in parse(path)[1]]
    return files, libraries


@cache
def _versions(library: str) -> list[str]:
    names = DISTRIBUTIONS.get(library) or _installed().get(library, [])
    return [found.version for name in names for found in metadata.distributions(name=name)][:1]


@cache
def _installed() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())
