"""Keeps a comparison of gradients away from the points where an activation's slope jumps."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

KINKS: dict[Callable[..., Tensor], tuple[int, ...]] = {
    functional.relu: (0,),
    functional.leaky_relu: (0,),
    functional.relu6: (0, 6),
    functional.hardtanh: (0, 6),  # as nn.ReLU6 calls it
    functional.hardswish: (-3, 3),
}


class Shifting(torch.overrides.TorchFunctionMode):
    """Moves each channel of an activation's input, and the bias that was last added to it."""

    bias = torch.zeros(0)

    def note(self, layer: Any, _: object) -> None:  # noqa: ANN401
        self.bias = layer.bias

    def shift(self, z: Tensor, kinks: tuple[int, ...]) -> None:
        # Deep layers, where the errors have grown, have few values a channel and so wide gaps.
        values = z[:, 0].numel()
        least = z.std() * min(max(1e-4, 1 / values), 4 / values, 0.02)
        while True:
            close = torch.stack([(z - kink).abs() < least for kink in kinks]).any(0)
            near = close.transpose(0, 1).flatten(1).any(1)
            if not near.any():
                return
            z[:, near] += 3 * least
            self.bias[near] += 3 * least

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:  # noqa: ANN401
        if function in KINKS and given[0].shape[1:2] == self.bias.shape:
            self.shift(given[0], KINKS[function])
        return function(*given, **(named or {}))


@torch.no_grad()
def clear_the_kinks(model: nn.Module, *inputs: Tensor) -> None:
    """Shifts biases until no activation's input is close to a kink.

    Among a ResNet's million activations, one so close that fp32 and fp64 fall on different sides
    is common, in PyTorch too. It changes the gradient by percents, and says nothing of the code.
    """
    twin, shifting = copy.deepcopy(model).double(), Shifting()
    for module in twin.modules():
        if isinstance(getattr(module, "bias", None), Tensor):
            module.register_forward_pre_hook(shifting.note)
    with shifting:
        twin(*(each.double() if each.is_floating_point() else each for each in inputs))
    for ours, shifted in zip(model.parameters(), twin.parameters(), strict=True):
        ours.copy_(shifted)
