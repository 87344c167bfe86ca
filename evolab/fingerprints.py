"""Fingerprints of data, files and source code. That of code changes with what it does, not with its comments."""

import ast
import hashlib
import re
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

PACKAGE = Path(__file__).parent
# These modules find things, word errors or show progress. No result depends on them.
PLUMBING = frozenset(
    f"evolab.{name}" for name in ("errors", "fingerprints", "folders", "machine", "parameters", "progress_bar")
)


class SourceFacts(NamedTuple):
    """The fingerprint of one file's code, and the absolute names that it imports."""

    fingerprint: str
    imports: tuple[str, ...]


def digest(value: Any) -> str:
    """The fingerprint of bytes, or of anything that can be written as JSON."""
    encoded = value if isinstance(value, bytes) else msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_digest(files: dict[str, Path]) -> str:
    """One fingerprint for the code in these Python files, which are given by name."""
    return digest({name: source_facts(path.read_bytes()).fingerprint for name, path in files.items()})


@cache
def code_fingerprint(*modules: str) -> str:
    """One fingerprint for evolab's `modules` and all of its modules that they import."""
    return source_digest(import_closure(modules)[0])


def import_closure(
    modules: Iterable[str], skipped: Collection[str] = PLUMBING, package: Path = PACKAGE
) -> tuple[dict[str, Path], set[str]]:
    """The files of evolab that `modules` import at any depth, also inside functions, and the libraries they import."""
    files: dict[str, Path] = {}
    libraries, waiting = set(), list(modules)
    while waiting:
        module = waiting.pop()
        top, *inner = module.split(".")
        stem = package.joinpath(*inner)
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if top != "evolab":
            libraries.add(top)
        elif inner and module not in files and module not in skipped and path.is_file():
            files[module] = path
            waiting += source_facts(path.read_bytes()).imports
    return files, libraries


@lru_cache(maxsize=1024)
def source_facts(source: bytes) -> SourceFacts:
    """Read the Python code `source` without running it."""
    imports: list[str] = []

    def plain(node: Any) -> Any:
        # Unlike ast.dump, this leaves out empty fields, which new Python versions add.
        if isinstance(node, list):
            return [plain(item) for item in node if not _is_docstring(item)]
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and re.fullmatch(r"evolab[\w.]+:\w+", node.value):
                imports.append(node.value.partition(":")[0])  # a table of import paths imports them when asked
            return ascii(node.value)
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Import):
            imports.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports.extend([node.module, *(f"{node.module}.{alias.name}" for alias in node.names)])
        elif isinstance(node, ast.JoinedStr):
            return [part for part in plain(node.values) if part != "''"]
        return [type(node).__name__, *([name, plain(value)] for name, value in ast.iter_fields(node) if value)]

    return SourceFacts(digest(plain(ast.parse(source))), tuple(imports))


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
