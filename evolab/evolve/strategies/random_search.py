"""Random search: the control that evolution has to beat. It keeps drawing as the first sample was drawn."""

import math

import torch
from torch import Tensor

from evolab.evolve.noise import Streams, Windows, normal_table
from evolab.evolve.strategy import Opening, Strategy, fittest


class RandomSearch(Strategy):
    """Draws every generation from the distribution of the first sample."""

    replayable = batchable = True

    def __init__(self, opening: Opening) -> None:
        runs, _, genes = opening.sample.shape
        self.start, self.noisy = opening.start, opening.noisy
        self.scale = opening.spread / math.sqrt(2)
        table = normal_table(genes, opening.sample)
        # The second window runs backwards, or it could be the first one's mirror image and the draw all zeros.
        self.normals = Windows(table, genes), Windows(table.flip(0), genes)
        self.buffers = opening.sample.new_empty(2, runs * opening.evaluations, genes)
        self.streams = Streams(opening.seeds, [len(self.normals[0])] * 2, opening.evaluations, opening.sample.device)
        self.champion = fittest(opening.sample, opening.losses)[0]

    def prepare(self, generation: int) -> None:
        """Choose the random numbers of this generation."""
        self.streams.seek(generation)

    def ask(self) -> Tensor:
        """Draw new candidates around the starting point."""
        # Single windows would soon repeat, and waste the control's budget; sums of two do not.
        first, second = map(Windows.read, self.normals, self.streams.current.flatten(1), self.buffers)
        draws = first.add_(second).view(len(self.start), -1, first.shape[1])
        self.candidates = torch.addcmul(self.start, draws, self.scale, out=draws)
        if self.noisy:  # the best so far has to win again on the new objective
            self.candidates[:, 0] = self.champion
        return self.candidates

    def tell(self, losses: Tensor) -> None:
        """If the losses are noisy, keep the best candidate so that it is scored again."""
        if self.noisy:
            self.champion.copy_(fittest(self.candidates, losses)[0])

    def state(self) -> dict[str, Tensor]:
        """The candidate that is kept."""
        return {"champion": self.champion}
