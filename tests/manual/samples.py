"""Finding the fenced blocks of the manual."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "data/README.md"]
FENCED = re.compile(r"^ *(?P<fence>`{3,}|~{3,}) *(?P<language>.*)\n(?P<text>(?:.*\n)*?) *(?P=fence) *$", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    """A fenced block, or one command of an `sh` block."""

    page: Path
    line: int
    language: str
    text: str


def read_samples(page):
    markdown, samples = page.read_text("utf-8"), []
    for block in FENCED.finditer(markdown):
        line = markdown.count("\n", 0, block.start("text")) + 1
        text = textwrap.dedent(block["text"])
        if block["language"] == "sh":
            samples += [Sample(page, line + offset, "sh", command) for offset, command in _commands(text)]
        else:
            samples.append(Sample(page, line, block["language"], text))
    return samples


def _commands(script):
    """Each command with the number of lines before it. A backslash continues a line."""
    for command in re.finditer(r"^ *[^#\s](?:\\\n|.)*", script, re.MULTILINE):
        yield script.count("\n", 0, command.start()), command[0].replace("\\\n", " ")
