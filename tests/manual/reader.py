"""Doing what a page says, as its reader would."""

import builtins
import re
import shlex
import symtable
import sys
import tomllib
from contextlib import redirect_stderr
from pathlib import Path

import tomli_w
from typer.main import get_command

import evolab
from evolab.backbones import frozen
from evolab.cli.commands import application
from evolab.learners.registry import ENTRY_POINT_GROUP
from evolab.study.definition.resolving import backbones
from evolab.study.definition.study_file import read_study
from tests.manual.folder import git
from tests.manual.samples import ROOT, read_samples


class Reader:
    """`provide` makes the files that a sample supposes its reader to have."""

    def __init__(self, cli, provide):
        self.cli, self.provide = cli, provide
        self.namespace = {"__name__": "__main__"}
        self.printed = ""

    def follow(self, page):
        ways = {"python": self.python, "toml": self.toml, "diff": self.diff, "sh": self.shell, "output": self.output}
        ways |= {"": self.text, "text": self.text}
        for sample in read_samples(page):
            try:
                assert sample.language in ways, f"Nothing checks a block of {sample.language}."
                ways[sample.language](sample)
            except Exception as error:
                error.add_note(f"In the sample at {page}:{sample.line}:\n{sample.text}")
                raise

    def python(self, sample):
        """A block that starts with `# NAME.py` is that file, so it shares no names with the other blocks."""
        self.provide(sample.text, self.evolab)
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
        """A block that starts with `# PATH.toml` is that file, which the page goes on to run."""
        if file := re.match(r"# (\S+\.toml)\n", sample.text):
            Path(file[1]).parent.mkdir(exist_ok=True)
            Path(file[1]).write_text(sample.text, "utf-8")
            return
        table = tomllib.loads(sample.text)
        if "project" in table:
            for path in table["project"]["entry-points"][ENTRY_POINT_GROUP].values():
                evolab.learner(path).check_parameters()
            return
        table = {"data": "photos", "learners": {"mlp": {}}} | table
        Path("sample.toml").write_text(study := tomli_w.dumps(table), "utf-8")
        self.provide(study, self.evolab)
        if any(own.get("kind") == "predictions" for own in table["learners"].values()):
            printed = self.evolab("splits", "sample.toml")  # the same checks, but the predictions need not exist yet
        else:
            printed = self.evolab("study", "sample.toml", "--dry-run")
        assert "Cannot make" not in printed, printed
        # A dry run does not look for weights, so it lets a misspelt backbone through.
        for entry in read_study("sample.toml").study.learners.values():
            for name in backbones(entry.kind, entry.parameters, entry.tune):
                frozen.locate_weights(name)

    def diff(self, sample):
        """An edit to the file that the first line names."""
        heading, *lines = sample.text.splitlines(keepends=True)
        file = Path(heading.removeprefix("#").strip())
        old = "".join(line[1:] for line in lines if not line.startswith("+"))
        new = "".join(line[1:] for line in lines if not line.startswith("-"))
        text = file.read_text("utf-8")
        assert text.count(old) == 1, f"The edit does not fit one place in {file}."
        file.write_text(text.replace(old, new), "utf-8")

    def output(self, sample):
        """What the last command printed. `[...]` marks a cut. Figures may differ between versions of the libraries."""
        shown = ".*".join(re.escape(_wording(part)) for part in sample.text.split("[...]"))
        printed = re.sub(r"(?m)^\d+ of \d+ trials.*\n", "", self.printed)  # only a slow run logs its progress
        assert re.fullmatch(shown, _wording(printed)), f"The command printed something else:\n{printed}"

    def shell(self, sample):
        """A command must succeed, unless its comment says `exits with N`."""
        match shlex.split(sample.text, comments=True):
            case ["evolab", *arguments]:
                stated = re.search(r"# exits with (\d+)", sample.text)
                self.command(arguments, int(stated[1]) if stated else 0)
            case ["git", "init" | "add" | "commit" | "switch" as name, *arguments]:
                git(name, *arguments)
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

    def command(self, arguments, expected=0):
        if any(argument.partition("=")[0] == "--ray" for argument in arguments):
            # Running it would start a cluster, or contact one.
            name, *options = arguments
            get_command(application(None)).commands[name].make_context(name, options)
        else:
            self.provide(" ".join(["evolab", *arguments]), self.evolab)
            self.printed = self.evolab(*arguments, expected=expected)

    def evolab(self, *arguments, expected=0):
        with redirect_stderr(sys.stdout):  # in one stream, as a terminal shows them
            status, printed = self.cli(*arguments)
        assert status == expected, f"evolab {shlex.join(arguments)} exited with {status}:\n{printed}"
        return printed


def _wording(text):
    return re.sub(r"[+−]?\d+([.,]\d+)*", "0", " ".join(text.split()))


def _globals_read(scope):
    # A comprehension's variable counts as a global that is assigned, but it is gone afterwards.
    read = [symbol for symbol in scope.get_symbols() if symbol.is_referenced() and not symbol.is_assigned()]
    own = {symbol.get_name() for symbol in read if symbol.is_global()}
    return own.union(*map(_globals_read, scope.get_children()))
