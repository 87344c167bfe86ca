"""ResNet-Boosting's network: a ResNet with one more linear head on each of its four stages."""

import torch
from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import Scaled
from evolab.nets.architectures.resnet import ResNet
from evolab.nets.counting import OperationCounter

STAGES, HEADS = 4, 5
# Under boosting, an image that the earlier heads are sure of still counts this much against a miss's 1.
EASY_IMAGE_WEIGHT = 0.1


class FlatHead(nn.Linear):
    """A linear layer on a whole feature map.

    Adam moves every weight by about the same step, so without the scale one step would throw the logits of a
    large map far off, and the trunk with them.
    """

    def forward(self, maps: Tensor) -> Tensor:
        """Logits from every position of the maps."""
        return super().forward(maps.permute(0, 2, 3, 1).flatten(1) * (maps.shape[2] * maps.shape[3]) ** -0.5)


class PooledHead(nn.Linear):
    """A linear layer on the mean of each channel."""

    def forward(self, maps: Tensor) -> Tensor:
        """Logits from the mean of each map."""
        return super().forward(maps.mean((2, 3)))


class StagedResNet(Scaled):
    """Its logits are a weighted sum of the five heads'. Equal weights pick the class that the plain sum picks."""

    network: ResNet
    head_weights: Tensor

    def __init__(self, blueprint: Blueprint, depth: int, flat: bool, centred: bool) -> None:
        # The trunk is drawn first, so that with one seed it starts as the plain ResNet does.
        super().__init__(ResNet(blueprint, depth), centred)
        self.classes = blueprint.classes
        self.heads = nn.ModuleList()
        self.exit_operations = []  # the multiply-adds of an image that leaves after each stage
        with torch.no_grad(), OperationCounter() as counter:
            maps = self.network.eval().stem(torch.zeros(1, blueprint.channels, *blueprint.shape))
            for stage in self.network.stages:
                maps = stage(maps)
                head = (
                    FlatHead(maps.numel(), blueprint.classes) if flat else PooledHead(maps.shape[1], blueprint.classes)
                )
                self.heads.append(head)
                head(maps)
                self.exit_operations.append(counter.total)
            self.network.head(maps)
        self.exit_operations[-1] = counter.total
        self.register_buffer("head_weights", torch.full((HEADS,), 1 / HEADS))
        self.exit_confidence: float | None = None

    def head_logits(self, inputs: Tensor) -> Tensor:
        """(N, HEADS, classes): each stage's head, then the ResNet's own."""
        maps = self.network.stem(self.scale(inputs))
        logits = []
        for stage, head in zip(self.network.stages, self.heads, strict=True):
            maps = stage(maps)
            logits.append(head(maps))
        return torch.stack([*logits, self.network.head(maps)], 1).float()

    def forward(self, inputs: Tensor) -> Tensor:
        """Computes every stage for every image, which an exported graph needs. `exit_early` skips the work."""
        return self.joined(self.head_logits(inputs), self.exit_confidence)[0]

    def joined(self, logits: Tensor, confidence: float | None) -> tuple[Tensor, Tensor]:
        """From all heads' logits: each image's logits where it leaves, and the index of the last stage it needs."""
        answer = self._running(logits)
        exits = torch.full_like(answer[:, 0], STAGES - 1, dtype=torch.long)
        if confidence is not None:
            for stage in reversed(range(STAGES - 1)):
                early = self._running(logits[:, : stage + 1])
                sure = _is_sure(early, confidence)
                answer, exits = torch.where(sure[:, None], early, answer), torch.where(sure, stage, exits)
        return answer, exits

    def exit_early(self, inputs: Tensor) -> Tensor:
        """The logits of `forward`, but an image that the heads so far are sure of never enters a later stage."""
        maps = self.network.stem(self.scale(inputs))
        waiting = torch.arange(len(inputs), device=inputs.device)
        answer = inputs.new_empty(len(inputs), self.classes)
        logits = answer.new_empty(len(inputs), 0, answer.shape[1])
        for index, (stage, head) in enumerate(zip(self.network.stages, self.heads, strict=True)):
            maps = stage(maps)
            logits = torch.cat([logits, head(maps)[:, None]], 1)
            if index < STAGES - 1 and self.exit_confidence is not None:
                answer[waiting] = early = self._running(logits)
                unsure = ~_is_sure(early, self.exit_confidence)
                maps, logits, waiting = maps[unsure], logits[unsure], waiting[unsure]
                if not len(waiting):
                    return answer
        answer[waiting] = self._running(torch.cat([logits, self.network.head(maps)[:, None]], 1))
        return answer

    def _running(self, logits: Tensor) -> Tensor:
        """The first few heads joined, at the scale of all five, so that one confidence suits every stage."""
        weights = self.head_weights[: logits.shape[1]]
        return (logits * weights[:, None]).sum(1) * (self.head_weights.sum() / weights.sum())


def _is_sure(logits: Tensor, confidence: float) -> Tensor:
    return logits.softmax(1).amax(1) >= confidence


def heads_loss(
    module: StagedResNet, inputs: Tensor, labels: Tensor, smoothing: float, boosting: bool
) -> tuple[Tensor, Tensor]:
    """The five heads' cross-entropies, summed. Boosting weighs an image by the earlier heads' doubt of its class."""
    logits = module.head_logits(inputs)
    targets = labels[:, None].expand(-1, HEADS)
    losses = nn.functional.cross_entropy(
        logits.flatten(0, 1), targets.flatten(), label_smoothing=smoothing, reduction="none"
    ).view(-1, HEADS)
    if boosting:
        earlier = logits.detach().cumsum(1)[:, :-1] / torch.arange(1, HEADS, device=logits.device)[:, None]
        doubt = 1 - earlier.softmax(2).gather(2, targets[:, 1:, None])[..., 0]
        weights = EASY_IMAGE_WEIGHT + (1 - EASY_IMAGE_WEIGHT) * doubt
        losses = torch.cat([losses[:, :1], losses[:, 1:] * weights / weights.mean(0)], 1)
    return losses.mean(0).sum(), logits.mean(1)
