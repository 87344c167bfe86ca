"""The command that gives this report."""

from collections.abc import Iterator

from evolab.report.analysis import Analysis
from evolab.report.markup import printable
from evolab.report.page.blocks import Block
from evolab.study.definition.options import command


def blocks(analysis: Analysis) -> Iterator[Block]:
    """The last section."""
    record = analysis.evidence.record
    yield "## Reproduce"
    yield f"    {printable(command(record.source, record.options))}"
    yield "Add `--check` to verify this report without training. Times and hardware are in [cost.md](cost.md)."
