"""Starting values for variables."""

import math
from collections.abc import Callable

import numpy as np

from samediff.errors import ArgumentError, ShapeError, suggest
from samediff.graph.dtypes import Array

Initializer = Callable[["np.random.Generator", tuple[int, ...]], Array]
Spread = Callable[[int, int], float]


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """The inputs and outputs of each unit, for weights of shape (kernel..., in, out)."""
    inputs, outputs = shape[-2:] if len(shape) > 1 else (math.prod(shape),) * 2
    kernel = math.prod(shape[:-2])
    return max(kernel * inputs, 1), max(kernel * outputs, 1)


def _normal(variance: Spread) -> Initializer:
    return lambda rng, shape: rng.normal(0, math.sqrt(variance(*_fans(shape))), shape)


def _uniform(variance: Spread) -> Initializer:
    return lambda rng, shape: math.sqrt(3 * variance(*_fans(shape))) * rng.uniform(-1, 1, shape)


def _identity(_: np.random.Generator, shape: tuple[int, ...]) -> Array:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ArgumentError(f"the identity needs a square shape, not {shape}")
    return np.eye(shape[0])


INITIALIZERS: dict[str, Initializer] = {
    "zeros": lambda _, shape: np.zeros(shape),
    "ones": lambda _, shape: np.ones(shape),
    "identity": _identity,
    "xavier": _normal(lambda i, o: 2 / (i + o)),
    "xavier_fan_in": _normal(lambda i, o: 1 / i),
    "relu": _normal(lambda i, o: 2 / i),
    "var_scaling_normal_fan_in": _normal(lambda i, o: 1 / i),
    "var_scaling_normal_fan_out": _normal(lambda i, o: 1 / o),
    "var_scaling_normal_fan_avg": _normal(lambda i, o: 2 / (i + o)),
    "xavier_uniform": _uniform(lambda i, o: 2 / (i + o)),
    "sigmoid_uniform": _uniform(lambda i, o: 32 / (i + o)),
    "relu_uniform": _uniform(lambda i, o: 2 / i),
    "uniform": _uniform(lambda i, o: 1 / (3 * i)),
    "lecun_uniform": _uniform(lambda i, o: 1 / i),
    "var_scaling_uniform_fan_in": _uniform(lambda i, o: 1 / i),
    "var_scaling_uniform_fan_out": _uniform(lambda i, o: 1 / o),
    "var_scaling_uniform_fan_avg": _uniform(lambda i, o: 2 / (i + o)),
}


def initial_values(
    init: str | float | Initializer, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """An array from a scheme's name, a constant, or a function of a generator and a shape."""
    if not isinstance(init, str):
        values = np.asarray(init(rng, shape) if callable(init) else init)
        try:
            return np.broadcast_to(values, shape)
        except ValueError:
            raise ShapeError(f"the init gives the shape {values.shape}, not {shape}") from None
    if init not in INITIALIZERS:
        hint = suggest(init, INITIALIZERS) or f"Use one of: {', '.join(INITIALIZERS)}."
        raise ArgumentError(f"there is no init scheme {init!r}", hint)
    return INITIALIZERS[init](rng, shape)
