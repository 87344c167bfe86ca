"""Where noise enters a network: on a layer's units where that takes fewer numbers, and otherwise on the parameter."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from evolab.learners.neuroevolution.genome import NetworkGenome
from evolab.nets.counting import OperationCounter


@dataclass(frozen=True)
class LayerCall:
    """The arguments of a linear layer or a convolution, under torch's names for them."""

    input: Tensor
    weight: Tensor
    bias: Tensor | None = None
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: int = 1

    def rows(self, inputs: Tensor) -> Tensor:
        """What the units read from `inputs` at each position: (positions, fan-in)."""
        if self.weight.ndim == 2:
            return inputs.flatten(0, -2)
        patches = functional.unfold(
            inputs.flatten(0, -4), self.weight.shape[2:], self.dilation, self.padding, self.stride
        )
        return patches.mT.flatten(0, 1)


@dataclass(frozen=True)
class NoisyLayer:
    """A layer whose noise is drawn for its units. `units` is the shape of one image's noise, with the channels last."""

    call: LayerCall
    bias: str | None  # the name of its bias, if that is evolved with it
    units: torch.Size


class Survey(OperationCounter):
    """Runs the network on one `example`, to see how it uses each parameter.

    Attributes:
        layers: By the name of its weight, each layer that gets noise on its units.
        others: The names of the parameters that get noise of their own, which is right however they are used.
        unused: The names of the parameters that no operation read.
        shapes: The shape of one image's noise, for each name in `layers` and `others`.
        numbers: How many numbers all operations gave.
        total: Their multiply-adds.
    """

    def __init__(self, genome: NetworkGenome, example: Tensor) -> None:
        super().__init__()
        self.genome = genome
        self.names = {id(tensor): name for name, tensor in genome.parameters.items()}
        self.uses: Counter[str] = Counter()
        self.calls: list[tuple[LayerCall, int, Tensor]] = []
        self.numbers = 0
        self.first_uses: dict[str, tuple[int, int]] = {}  # `total` before and after each parameter's first use
        with self:
            genome.network(example)
        self.layers: dict[str, NoisyLayer] = {}
        for call, version, sums in self.calls:
            name = self._used_once(call.weight)
            overwritten = call.input._version != version  # the update needs the input as the layer saw it
            if name and not overwritten and sums.numel() <= call.weight.numel():
                units = sums.shape if call.weight.ndim == 2 else sums.movedim(-3, -1).shape
                self.layers[name] = NoisyLayer(call, self._used_once(call.bias), units)
        covered = {*self.layers, *(layer.bias for layer in self.layers.values())}
        self.others = [name for name in genome.parameters if name not in covered]
        self.unused = [name for name in genome.parameters if not self.uses[name]]
        self.shapes = {name: layer.units for name, layer in self.layers.items()}
        self.shapes |= {name: genome.parameters[name].shape for name in self.others}

    def generation_operations(self, copies: int, names: list[str]) -> int:
        """The multiply-adds to score `copies` of the network with noise at `names` on one image, and to learn."""
        uses = {name: self.first_uses.get(name, (self.total, self.total)) for name in names}
        shared = min(after if name in self.layers else before for name, (before, after) in uses.items())
        weighing = copies // 2 * sum(self.shapes[name].numel() for name in names)
        layers = [self.layers[name] for name in names if name in self.layers]
        updates = sum(layer.units[:-1].numel() * layer.call.weight.numel() for layer in layers)
        return shared + copies * (self.total - shared) + weighing + updates

    def named_calls(self) -> dict[str, LayerCall]:
        """A call of each linear layer and plain convolution that is evolved, by the name of its weight."""
        return {self.names[id(call.weight)]: call for call, _, _ in self.calls if id(call.weight) in self.names}

    def _used_once(self, tensor: Tensor | None) -> str | None:
        name = self.names.get(id(tensor))
        return name if name and self.uses[name] == 1 else None

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        before, result = self.total, super().__torch_function__(func, types, args, kwargs)
        given = [value for value in tree_leaves(result) if isinstance(value, Tensor)]
        if given:  # asking for a shape is no use
            self.numbers += sum(tensor.numel() for tensor in given)
            names = [self.names[id(value)] for value in tree_leaves((args, kwargs)) if id(value) in self.names]
            for name in names:
                self.first_uses.setdefault(name, (before, self.total))
            self.uses.update(names)
        if func in (functional.linear, functional.conv2d):
            call = LayerCall(*args, **(kwargs or {}))
            if call.weight.ndim > 1 and call.groups == 1 and not isinstance(call.padding, str):
                self.calls.append((call, call.input._version, result))
        return result


class Perturbation(TorchFunctionMode):
    """While it is entered, the network runs with `noise`, which is given by the names of the parameters.

    It goes by the tensors and not by the modules, so it finds a parameter wherever the network keeps or uses it.
    """

    def __init__(self, survey: Survey, noise: dict[str, Tensor]) -> None:
        super().__init__()
        self.survey, self.noise, genome = survey, noise, survey.genome
        self.inputs: dict[str, Tensor] = {}  # of the noisy layers
        self.moved = {
            id(genome.parameters[name]): genome.parameters[name] + genome.scales[name] * noise[name]
            for name in noise
            if name not in survey.layers
        }

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if self.moved:
            args, kwargs = tree_map_only(Tensor, lambda tensor: self.moved.get(id(tensor), tensor), (args, kwargs))
        result = func(*args, **(kwargs or {}))
        if func in (functional.linear, functional.conv2d):
            call = LayerCall(*args, **(kwargs or {}))
            name = self.survey.names.get(id(call.weight))
            if name in self.survey.layers and name in self.noise:
                self.inputs[name] = call.input
                noise = self.noise[name] if call.weight.ndim == 2 else self.noise[name].movedim(-1, -3)
                return result + noise
        return result
