"""What an architecture is built for."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Blueprint:
    """The images and classes that a network is built for, and its width and layout."""

    shape: tuple[int, int]
    channels: int
    classes: int
    width: int  # base channels; 0 where the architecture has none
    article_layout: bool = False
    outputs_read_as_logits: bool = False  # even where a user's module ends in a softmax
    depth: int | None = None  # convolutions, where the architecture lets them vary
    arguments: dict[str, Any] | None = None  # further ones for the constructor of a user's module

    @property
    def large(self) -> bool:
        """Large images get the strided stems of ImageNet networks, which would leave too little of a small one."""
        return max(self.shape) > 64
