"""What a section is made of: markdown, plots, and parts that are folded away."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from evolab.report.markup import prose


@dataclass(frozen=True)
class Chart:
    """A plot's place and numbers. Drawing it is left until a file is needed."""

    path: str
    caption: str
    kind: str  # a key of `plots.KINDS`
    data: dict[str, Any]
    captioned: bool = True  # otherwise the caption is only the image's alternative text


@dataclass(frozen=True)
class Fold:
    """Blocks that a reader opens with a click. A fold without blocks is left out."""

    summary: str  # HTML, so it holds no text of the user's
    blocks: list["Block"]


Block = str | Chart | Fold


def markdown(blocks: Iterable[Block]) -> str:
    """The blocks with an empty line between each two."""
    return "\n\n".join(text for text in map(_markdown, blocks) if text)


def charts_in(blocks: Iterable[Block]) -> Iterator[Chart]:
    """All plots, also those inside folds."""
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Fold):
            yield from charts_in(block.blocks)


def _markdown(block: Block) -> str:
    if isinstance(block, Chart):
        image = f"![{prose(block.caption)}]({block.path})"
        return f"{prose(block.caption)}:\n\n{image}" if block.captioned else image
    if isinstance(block, Fold):
        inside = markdown(block.blocks)
        return f"<details><summary>{block.summary}</summary>\n\n{inside}\n\n</details>" if inside else ""
    return block
