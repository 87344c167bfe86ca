"""What a Python file of a plug-in imports and defines, read without running it."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from evolab.errors import InputError
from evolab.fingerprints import source_facts


@dataclass(frozen=True)
class Definition:
    """A class or function at the top level of a file."""

    parameters: frozenset[str]  # those of its own constructor, or the fields of a dataclass
    bases: tuple[str, ...] = ()  # as full paths, such as "torch.nn.Module", where the file imports them
    attributes: frozenset[str] = frozenset()  # the methods and other names that the body of a class sets


@dataclass(frozen=True)
class Syntax:
    """The facts about one file."""

    imports: tuple[str, ...]
    texts: frozenset[str]  # its string constants
    definitions: dict[str, Definition]
    makes_learners: bool  # it can reach `evolab.learner`


def parse(path: Path) -> Syntax:
    """Read the file at `path`. Invalid Python raises `InputError`."""
    try:
        return _parse_source(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python: {str(error).replace('<unknown>, ', '')}") from error


@lru_cache(maxsize=1024)
def _parse_source(source: bytes) -> Syntax:
    tree, imports = ast.parse(source), source_facts(source).imports
    origins: dict[str, str] = {}
    texts, binds_evolab = set(), False
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.add(node.value)
        elif isinstance(node, ast.Import):
            origins |= {alias.asname: alias.name for alias in node.names if alias.asname}
            binds_evolab |= any(alias.name.partition(".")[0] == "evolab" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origins |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    defined = [node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    definitions = {node.name: _definition(node, origins) for node in defined}
    makes_learners = binds_evolab or "evolab" in imports or "evolab.learners.registry" in imports
    return Syntax(imports, frozenset(texts), definitions, makes_learners)


def _definition(node: ast.ClassDef | ast.FunctionDef, origins: dict[str, str]) -> Definition:
    if isinstance(node, ast.FunctionDef):
        return Definition(frozenset(argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)))
    methods = {part.name: part for part in node.body if isinstance(part, ast.FunctionDef)}
    fields = frozenset(ast.unparse(part.target) for part in node.body if isinstance(part, ast.AnnAssign))
    assigned = {ast.unparse(part.targets[0]) for part in node.body if isinstance(part, ast.Assign)}
    parameters = _definition(methods["__init__"], origins).parameters if "__init__" in methods else fields
    written = [ast.unparse(base).partition(".") for base in node.bases]
    bases = tuple(origins.get(first, first) + dot + rest for first, dot, rest in written)
    return Definition(parameters, bases, fields.union(methods, assigned))
