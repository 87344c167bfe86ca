"""All the parameters of a network as one vector of genes."""

import torch
from torch import Tensor, nn

from evolab.errors import InputError

VECTOR_SCALE = 0.1  # of biases and of a norm's parameters


class NetworkGenome:
    """The parameters of `network` that are not frozen. One that several layers share is counted once.

    A matrix's genes are its weights times the root of its fan-in, so that one step size suits layers of any width.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.parameters = {name: tensor for name, tensor in network.named_parameters() if tensor.requires_grad}
        if not self.parameters:
            raise InputError("This network has no parameter to evolve: it has none, or all are frozen.")
        self.scales = {
            name: tensor[0].numel() ** -0.5 if tensor.ndim > 1 else VECTOR_SCALE
            for name, tensor in self.parameters.items()
        }

    def read(self) -> Tensor:
        """The genes of the network as it stands."""
        return torch.cat([tensor.detach().flatten() / self.scales[name] for name, tensor in self.parameters.items()])

    def parts(self, genes: Tensor) -> dict[str, Tensor]:
        """Views of `genes` in the shapes of the parameters, by name."""
        pieces = genes.split([tensor.numel() for tensor in self.parameters.values()])
        return {
            name: piece.view(self.parameters[name].shape) for name, piece in zip(self.parameters, pieces, strict=True)
        }

    def write(self, genes: Tensor) -> None:
        """Make the network the one that `genes` describe."""
        for name, part in self.parts(genes).items():
            torch.mul(part, self.scales[name], out=self.parameters[name].detach())
