"""Doing what a page says, as its reader would."""

import builtins
import re
import shlex
import symtable
import tomllib
from pathlib import Path

import tomli_w
from typer.main import get_command

import evolab
from evolab.backbones import frozen
from evolab.cli.commands import application
from evolab.learners.registry import ENTRY_POINT_GROUP
from evolab.study.definition.resolving import backbones
from evolab.study.definition.study_file import read_study
from tests.manual.folder import provide
from tests.manual.samples import ROOT, read_samples


class Reader:
    def __init__(self, cli):
        self.cli = cli
        self.namespace = {"__name__": "__main__"}

    def follow(self, page):
        ways = {"python": self.python, "toml": self.toml, "sh": self.shell, "": self.text, "text": self.text}
        for sample in read_samples(page):
            try:
                assert sample.language in ways, f"Nothing checks a block of {sample.language}."
                ways[sample.language](sample)
            except Exception as error:
                error.add_note(f"In the sample at {page}:{sample.line}:\n{sample.text}")
                raise

    def python(self, sample):
        """A block that starts with `# NAME.py` is that file, so it shares no names with the other blocks."""
        provide(sample.text, self.evolab)
        namespace = self.namespace
        if file := re.match(r"# (\w+)\.py\n", sample.text):
            Path(f"{file[1]}.py").write_text(sample.text, "utf-8")
            namespace = {"__name__": file[1]}
        source = "\n" * (sample.line - 1) + sample.text  # so that a traceback shows the page's own lines
        exec(compile(source, sample.page, "exec"), namespace)
        # Running a block does not run the bodies of its functions.
        undefined = _globals_read(symtable.symtable(source, sample.page.name, "exec")) - {*namespace, *dir(builtins)}
        assert not undefined, f"The page never defines {sorted(undefined)}."

    def toml(self, sample):
        table = tomllib.loads(sample.text)
        if "project" in table:
            for path in table["project"]["entry-points"][ENTRY_POINT_GROUP].values():
                evolab.learner(path).check_parameters()
            return
        table = {"data": "photos", "learners": {"mlp": {}}} | table
        Path("sample.toml").write_text(study := tomli_w.dumps(table), "utf-8")
        provide(study, self.evolab)
        printed = self.evolab("study", "sample.toml", "--dry-run")
        assert "Cannot make" not in printed, printed
        # A dry run does not look for weights, so it lets a misspelt backbone through.
        for entry in read_study("sample.toml").study.learners.values():
            for name in backbones(entry.kind, entry.parameters, entry.tune):
                frozen.locate_weights(name)

    def shell(self, sample):
        match shlex.split(sample.text, comments=True):
            case ["evolab", *arguments]:
                self.command(arguments)
            case ["python", "-m", "evolab.study", *arguments]:
                self.command(["study", *arguments])
            case ["make", *words]:
                rules = re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE)
                targets = {word for word in words if "=" not in word}
                assert targets <= {*" ".join(rules).split()}, "The Makefile has no such target."
            case ["pip", "install", *_]:
                project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
                extras = {extra for listed in re.findall(r"\[(.*?)\]", sample.text) for extra in listed.split(",")}
                assert extras <= project["optional-dependencies"].keys(), "pyproject.toml has no such extra."
            case _:
                raise AssertionError("Nothing checks this command.")

    def text(self, sample):
        code = re.search(r"^(evolab|python|pip|make|import) |^\[learners", sample.text, re.MULTILINE)
        assert not code, "Name this block's language, so that it is run."

    def command(self, arguments):
        if any(argument.partition("=")[0] == "--ray" for argument in arguments):
            # Running it would start a cluster, or contact one.
            name, *options = arguments
            get_command(application(None)).commands[name].make_context(name, options)
        else:
            provide(" ".join(["evolab", *arguments]), self.evolab)
            self.evolab(*arguments)

    def evolab(self, *arguments):
        status, printed = self.cli(*arguments)
        assert status == 0, f"evolab {shlex.join(arguments)} exited with {status}:\n{printed}"
        return printed


def _globals_read(scope):
    own = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global() and symbol.is_referenced()}
    return own.union(*map(_globals_read, scope.get_children()))
