"""Running a trained network over images, in float32 on every device."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from evolab.data.rows import Samples
from evolab.nets.state import repeatable

# Pixels a batch: on a CPU the activations should stay in cache, while a GPU needs much work a call.
BATCH_PIXELS = {"cpu": 2**16, "cuda": 2**20, "mps": 2**18}


def as_inputs(images: Tensor) -> Tensor:
    """uint8 (N, H, W, C) to floats (N, C, H, W) from 0 to 1, channels last in memory."""
    return images.permute(0, 3, 1, 2).float() / 255


def outputs(function: Callable[[Tensor], Tensor], samples: Samples, device: str) -> np.ndarray:
    """`function` of the inputs of all images, a batch at a time."""
    batch = max(1, BATCH_PIXELS[device] // (samples.shape[1] * samples.shape[2]))
    with torch.no_grad(), repeatable(device):
        batches = (torch.from_numpy(np.array(samples[at : at + batch])) for at in range(0, len(samples), batch))
        return np.concatenate([function(as_inputs(images.to(device))).cpu().numpy() for images in batches])


def views(inputs: Tensor, flip_average: bool) -> list[Tensor]:
    """The images, and with `flip_average` their mirror images too."""
    return [inputs, inputs.flip(3)] if flip_average else [inputs]


def mean_probabilities(networks: Sequence[Callable[[Tensor], Tensor]], inputs: Tensor, flip_average: bool) -> Tensor:
    """The mean softmax (N, classes) over all networks and views."""
    each = [network(view).softmax(-1) for network in networks for view in views(inputs, flip_average)]
    return torch.stack(each).mean(0)


def probabilities(
    networks: Sequence[Callable[[Tensor], Tensor]], samples: Samples, device: str, flip_average: bool = False
) -> np.ndarray:
    """The mean softmax (N, classes) of networks that are in eval mode on `device`."""
    return outputs(lambda inputs: mean_probabilities(networks, inputs, flip_average), samples, device)


class ImageClassifier(nn.Module):
    """uint8 images (N, H, W, C) to probabilities, with the resize inside, for export."""

    def __init__(self, networks: Sequence[nn.Module], resize: nn.Module, flip_average: bool = False) -> None:
        super().__init__()
        # The exporter traces the plain layout more reliably.
        self.networks = nn.ModuleList(networks).to(memory_format=torch.contiguous_format)
        self.resize = resize
        self.flip_average = flip_average

    def forward(self, images: Tensor) -> Tensor:
        """The class probabilities of uint8 images (N, H, W, C)."""
        inputs = (self.resize(images.permute(0, 3, 1, 2).float()) / 255).contiguous()
        # One batch for all views: onnxscript 0.6 loses the weights of a network that is called twice.
        each = views(inputs, self.flip_average)
        return mean_probabilities(list(self.networks), torch.cat(each), False).unflatten(0, (len(each), -1)).mean(0)
