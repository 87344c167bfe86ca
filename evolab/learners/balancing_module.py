"""The division by a learner's priors as a torch module, for export."""

import numpy as np
import torch
from torch import Tensor, nn

from evolab.learners.balancing import TINY


class Divided(nn.Module):
    priors: Tensor

    def __init__(self, classifier: nn.Module, priors: np.ndarray) -> None:
        super().__init__()
        self.classifier = classifier
        self.register_buffer("priors", torch.from_numpy(priors.clip(min=TINY)).float())

    def forward(self, samples: Tensor) -> Tensor:
        odds = self.classifier(samples) / self.priors
        return odds / odds.sum(1, keepdim=True)


def with_priors(classifier: nn.Module, learner: object) -> nn.Module:
    """`classifier` in eval mode, deciding as the fitted `learner` does."""
    priors = getattr(learner, "priors_", None)
    return (classifier if priors is None else Divided(classifier, priors)).eval()
