"""OpenAI-ES in which every image has its own mirrored pairs of networks, and none of those networks is built.

On one image, Gaussian noise on a layer's weights does no more than add Gaussian noise to each unit's sum. So only that
effect is drawn. Given the effect, the expected noise on the weights is the effect times the layer's input, and the
update uses that. Losses are all that is read from the network: nothing is passed backwards through it.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError, is_out_of_memory
from evolab.learners.neuroevolution.noise_sites import Perturbation, Survey

CPU_NUMBERS, GPU_NUMBERS = 2**23, 2**28  # that one pass may compute
LEAST_OFFSETS = 2**16
FIRST_PROBE = 0.1  # of the full noise: little enough that its effect grows about in proportion
ADVICE = "Set unit_noise = false to score whole candidates instead."


class UnitNoise:
    """Estimates in which direction the loss rises, from `pairs` mirrored pairs for each image.

    The noise enters at `names`. `examples` are a few inputs on which the network is checked, and `rows` is the most
    images of a generation.

    Attributes:
        scales: The share of the full noise that each of `names` gets. It is 0 until `calibrate` has measured it, and
            the noise is then used in full.
    """

    def __init__(
        self, survey: Survey, names: list[str], examples: Tensor, rows: int, pairs: int, deviation: float
    ) -> None:
        self.survey, self.genome, self.pairs, self.deviation = survey, survey.genome, pairs, deviation
        self.shapes = {name: survey.shapes[name] for name in names}
        self.scales = torch.zeros(len(names), dtype=torch.float64)
        sizes = [shape.numel() for shape in self.shapes.values()]
        most = (CPU_NUMBERS if examples.is_cpu else GPU_NUMBERS) // (2 * pairs * (self.survey.numbers + sum(sizes)))
        self.rows = math.ceil(rows / math.ceil(rows / max(1, most)))
        # Drawing afresh would cost more than the passes, so noise is a window of one table, at a random offset.
        shape = pairs, self.rows * max(sizes) + LEAST_OFFSETS
        half = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32)).mul_(deviation)
        self.table = torch.cat([half, -half]).to(examples)
        self._check(examples)

    def _check(self, examples: Tensor) -> None:
        silence = {name: examples.new_zeros(2, len(examples), *shape) for name, shape in self.shapes.items()}
        try:
            alone = self._outputs(examples.clone(), silence)[0][0]
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(f"torch.vmap cannot run this network: {str(error).rstrip('.')}. {ADVICE}") from error
        together = self.genome.network(examples.clone())
        if (alone - together).norm() > 0.05 * together.norm():
            raise InputError(f"This network's output for one image depends on the others in its batch. {ADVICE}")
        if self.survey.unused:
            raise InputError(
                f"In eval mode this network does not use {', '.join(self.survey.unused)}, so evolution cannot improve "
                "that. Remove it, or freeze it with requires_grad_(False)."
            )

    def _outputs(self, inputs: Tensor, noise: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits (copies, rows, classes), and what each noisy layer read."""

        def one(image: Tensor, own_noise: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
            with Perturbation(self.survey, own_noise) as perturbation:
                logits = self.genome.network(image[None])
            return logits.flatten(), perturbation.inputs  # a module that squeezes has dropped the batch's axis

        # The copies share the images, so all that comes before the first noise is computed once.
        return torch.vmap(torch.vmap(one), (None, 0))(inputs, noise)

    def calibrate(self, examples: Tensor, share: float, stream: np.random.Generator) -> None:
        """Turn the noise down until all of it moves a logit of `examples` by about `share` times the deviation.

        Each site's part of that variance is in proportion to how many values it perturbs.
        """
        clean, values = self.genome.network(examples.clone()), sum(shape.numel() for shape in self.shapes.values())
        for number, (name, shape) in enumerate(self.shapes.items()):
            scale = float(self.scales[number]) or FIRST_PROBE
            drawn = torch.from_numpy(stream.standard_normal((1, len(examples), *shape), np.float32)).to(examples)
            noisy = self._outputs(examples.clone(), {name: drawn * (scale * self.deviation)})[0][0]
            effect = float((noisy - clean).square().mean().sqrt())
            wanted = share * self.deviation * math.sqrt(shape.numel() / values)
            if math.isfinite(effect):
                self.scales[number] = scale * wanted / max(effect, scale * wanted)

    def add_slope(
        self, slope: Tensor, inputs: Tensor, losses_of: Callable[[Tensor], Tensor], stream: np.random.Generator
    ) -> None:
        """Add to `slope` (genes,) each pair's noise times the difference of its losses, for at most `rows` inputs."""
        noise = {}
        for name, shape in self.shapes.items():
            length = len(inputs) * shape.numel()
            offset = int(stream.integers(self.table.shape[1] - length))
            noise[name] = self.table[:, offset : offset + length].view(-1, len(inputs), *shape)
        scaled = {name: noise[name] * scale for name, scale in zip(noise, self.scales.tolist(), strict=True) if scale}
        logits, read = self._outputs(inputs, noise | scaled)
        losses = losses_of(logits)
        differences = (losses[: self.pairs] - losses[self.pairs :]).nan_to_num_(0, 0, 0)
        parts = self.genome.parts(slope)
        for name, drawn in noise.items():
            effects = (drawn[: self.pairs].reshape(*differences.shape, -1) * differences[..., None]).sum(0)
            if layer := self.survey.layers.get(name):
                effects = effects.view(-1, layer.units[-1])
                # One copy's input stands for all, since they differ only by the noise of earlier layers.
                parts[name] += (effects.T @ layer.call.rows(read[name][0])).view_as(parts[name])
                if layer.bias:
                    parts[layer.bias] += effects.sum(0)
            else:
                parts[name] += effects.sum(0).view_as(parts[name])
