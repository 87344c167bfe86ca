"""What a Python file says, without its comments, docstrings and layout; and what it imports."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from evolab.errors import InputError
from evolab.study.identity.digests import digest


@dataclass(frozen=True)
class Definition:
    """A class or function."""

    parameters: list[str]  # that a call of it takes
    bases: list[str]


@dataclass(frozen=True)
class Syntax:
    digest: str
    imports: list[str]
    texts: frozenset[str]  # its string constants
    definitions: dict[str, Definition]  # at the top level
    makes_learners: bool  # it can reach `evolab.learner`


def parse(path: Path) -> Syntax:
    try:
        return _parse_source(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {str(error).replace('<unknown>, ', '')}") from error


@lru_cache(maxsize=1024)
def _parse_source(source: bytes) -> Syntax:
    imports: list[str] = []
    texts: set[str] = set()
    bound: set[str] = set()

    def plain(node: Any) -> Any:
        # Unlike ast.dump, this leaves out empty fields, which new Python versions add.
        if isinstance(node, list):
            return [plain(item) for item in node if not _is_docstring(item)]
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                texts.add(node.value)
            return ascii(node.value)
        if not isinstance(node, ast.AST):
            return node
        if isinstance(node, ast.Import):
            imports.extend(alias.name for alias in node.names)
            bound.update(alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            imports.extend([module, *(f"{module}{'.' * bool(node.module)}{alias.name}" for alias in node.names)])
        elif isinstance(node, ast.JoinedStr):
            return [part for part in plain(node.values) if part != "''"]
        return [type(node).__name__, *([name, plain(value)] for name, value in ast.iter_fields(node) if value)]

    tree = ast.parse(source)
    fingerprint = digest(plain(tree))
    named = {node.name: _definition(node) for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    makes_learners = "evolab" in bound or not {"evolab", "evolab.learners.registry"}.isdisjoint(imports)
    return Syntax(fingerprint, imports, frozenset(texts), named, makes_learners)


def _definition(node: ast.ClassDef | ast.FunctionDef) -> Definition:
    if isinstance(node, ast.FunctionDef):
        return Definition([argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)], [])
    for part in node.body:
        if isinstance(part, ast.FunctionDef) and part.name == "__init__":
            return _definition(part)
    fields = [ast.unparse(part.target) for part in node.body if isinstance(part, ast.AnnAssign)]  # a dataclass's
    return Definition(fields, [ast.unparse(base).rpartition(".")[2] for base in node.bases])


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
