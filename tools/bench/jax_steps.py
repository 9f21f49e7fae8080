"""Prints the median ms of a training step in JAX: jax_steps.py WORKLOAD LAYOUT BATCH_SIZE STEPS.

The whole step is one jitted function whose state is donated, and the host stays a step ahead.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax  # type: ignore[import-not-found]
import numpy
from workloads import WORKLOADS, Images, Workload

Array = Any
Tree = dict[str, Array]
MOMENTUM, EPSILON = 0.1, 1e-5  # of batch norm


class Layers:
    """The layers of one forward pass. A variable that is missing gets a first value."""

    def __init__(self, layout: str, parameters: Tree, running: Tree) -> None:
        self.layout, self.parameters, self.running = layout, dict(parameters), dict(running)
        self.channels = layout.index("C")
        self.count = 0

    def name(self) -> str:
        self.count += 1
        return str(self.count)

    def parameter(self, shape: tuple[int, ...], fan_in: int = 0, value: float = 0) -> Array:
        name = self.name()
        if name not in self.parameters:
            noise = numpy.random.default_rng(self.count).normal(size=shape)
            first = noise / math.sqrt(fan_in) if fan_in else numpy.full(shape, value)
            self.parameters[name] = first.astype(numpy.float32)
        return self.parameters[name]

    def spread(self, vector: Array) -> Array:
        return vector.reshape([-1 if axis == "C" else 1 for axis in self.layout])

    def by_axis(self, of_pixels: object, other: object) -> list[object]:
        return [of_pixels if axis in "HW" else other for axis in self.layout]

    def conv(self, x: Array, outputs: int, kernel: int, stride: int = 1, padding: int = 0) -> Array:
        sizes = {"O": outputs, "I": x.shape[self.channels], "H": kernel, "W": kernel}
        order = "OIHW" if self.layout == "NCHW" else "HWIO"
        weight = self.parameter(tuple(sizes[axis] for axis in order), sizes["I"] * kernel**2)
        around, layouts = [(padding, padding)] * 2, (self.layout, order, self.layout)
        return jax.lax.conv_general_dilated(
            x, weight, (stride, stride), around, dimension_numbers=layouts
        )

    def bias(self, x: Array) -> Array:
        return x + self.spread(self.parameter((x.shape[self.channels],)))

    def batch_norm(self, x: Array) -> Array:
        axes = tuple(axis for axis in range(4) if axis != self.channels)
        mean, variance = x.mean(axes), x.var(axes)
        count = x.size / mean.size
        for now in mean, variance * count / (count - 1):
            name = self.name()
            self.running[name] = (1 - MOMENTUM) * self.running.get(name, 0) + MOMENTUM * now
        scale = self.parameter(mean.shape, value=1) * jax.lax.rsqrt(variance + EPSILON)
        return self.bias((x - self.spread(mean)) * self.spread(scale))

    def linear(self, x: Array, outputs: int) -> Array:
        return x @ self.parameter((x.shape[1], outputs), x.shape[1]) + self.parameter((outputs,))


def mnist_cnn(layers: Layers, x: Array, classes: int) -> Array:
    x = jax.nn.relu(layers.bias(layers.conv(x, 16, 3)))
    x = jax.nn.relu(layers.batch_norm(layers.bias(layers.conv(x, 32, 3))))
    side = x.shape[2] // 4
    window = layers.by_axis(side, 1)
    x = jax.lax.reduce_window(x, 0.0, jax.lax.add, window, window, "VALID") / side**2
    return layers.linear(jax.nn.relu(layers.linear(x.reshape(len(x), -1), 32)), classes)


def resnet18(layers: Layers, x: Array, classes: int) -> Array:
    x = jax.nn.relu(layers.batch_norm(layers.conv(x, 64, 7, 2, 3)))
    window = layers.by_axis(3, 1), layers.by_axis(2, 1), layers.by_axis((1, 1), (0, 0))
    x = jax.lax.reduce_window(x, -math.inf, jax.lax.max, *window)
    for width in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = width // x.shape[layers.channels]
        y = jax.nn.relu(layers.batch_norm(layers.conv(x, width, 3, stride, 1)))
        y = layers.batch_norm(layers.conv(y, width, 3, 1, 1))
        x = jax.nn.relu(y + (layers.batch_norm(layers.conv(x, width, 1, 2)) if stride > 1 else x))
    return layers.linear(x.mean([layers.layout.index(axis) for axis in "HW"]), classes)


MODELS = {"mnist_cnn": mnist_cnn, "resnet18": resnet18}


def step_of(workload: Workload, layout: str) -> Callable[..., tuple[Any, Array]]:
    options = workload.options

    def loss_of(parameters: Tree, running: Tree, x: Array, labels: Array) -> tuple[Array, Tree]:
        layers = Layers(layout, parameters, running)
        scores = jax.nn.log_softmax(MODELS[workload.model](layers, x, workload.classes))
        return -jax.numpy.take_along_axis(scores, labels[:, None], 1).mean(), layers.running

    def step(state: tuple[Tree, Tree, Tree], x: Array, labels: Array) -> tuple[Any, Array]:
        parameters, running, momenta = state
        differentiated = jax.value_and_grad(loss_of, has_aux=True)
        (loss, running), gradients = differentiated(parameters, running, x, labels)
        for name, gradient in gradients.items():
            if "weight_decay" in options:
                gradient += options["weight_decay"] * parameters[name]
            if "momentum" in options:
                gradient = momenta[name] = options["momentum"] * momenta[name] + gradient
            parameters[name] -= options["lr"] * gradient
        return (parameters, running, momenta), loss

    jitted: Callable[..., tuple[Any, Array]] = jax.jit(step, donate_argnums=0)
    return jitted


def first_state(workload: Workload, layout: str, x: Array) -> tuple[Tree, Tree, Tree]:
    layers = Layers(layout, {}, {})
    jax.eval_shape(partial(MODELS[workload.model], layers, classes=workload.classes), x)
    running = {name: numpy.ones(each.shape, numpy.float32) for name, each in layers.running.items()}
    moving = layers.parameters if "momentum" in workload.options else {}
    return layers.parameters, running, {name: 0 * each for name, each in moving.items()}


def main(name: str, layout: str, batch_size: str, steps: str) -> None:
    workload, chance = WORKLOADS[name], numpy.random.default_rng(0)
    assert isinstance(workload.data, Images)
    sizes = {"N": int(batch_size), "C": workload.data.channels}
    x = chance.random([sizes.get(axis, workload.data.side) for axis in layout], numpy.float32)
    labels = chance.integers(workload.classes, size=len(x), dtype=numpy.int32)
    step = step_of(workload, layout)
    state, earlier = step(jax.device_put(first_state(workload, layout, x)), x, labels)
    ends = []
    for _ in range(int(steps) + 1):
        state, loss = step(state, x, labels)
        assert math.isfinite(earlier)
        ends.append(time.perf_counter())
        earlier = loss
    print(1000 * statistics.median(map(float, numpy.diff(ends))))


if __name__ == "__main__":
    main(*sys.argv[1:])
