"""Constants, ranges and random arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import FileFormatError, UnsupportedError
from samediff.formats.importing.idioms import in_dtype, scalar
from samediff.formats.importing.known import known_elements, known_ints, size, sizes
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import BOOL, FLOAT32, INT64, Array, is_integer
from samediff.graph.shapes import require_rank
from samediff.graph.sizes import Shape
from samediff.graph.variable import SDVariable
from samediff.ops import base
from samediff.ops.primitives.arithmetic import where


@RULES("Constant")
def literal(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Array:
    forms = [
        *((array, None) for array in (value, sparse_value)),
        *((floats, FLOAT32) for floats in (value_float, value_floats)),
        *((integers, INT64) for integers in (value_int, value_ints)),
    ]
    arrays = [np.asarray(given, dtype) for given, dtype in forms if given is not None]
    if len(arrays) != 1:
        raise FileFormatError(f"it must have one value, not {len(arrays)}")
    return arrays[0]


@RULES("ConstantOfShape", op=base.fill)
def constant_of_shape(shape: SDVariable, *, value: Array | None = None) -> SDVariable:
    return base.fill(sizes(shape), np.float32(0) if value is None else value.reshape(()))


@RULES("EyeLike", op=ops.math.eye)
def eye_like(x: SDVariable, *, dtype: int | None = None, k: int = 0) -> SDVariable:
    require_rank(x.sizes, 2, "the input")
    rows, columns = map(base.range, x.sizes)
    return (rows[:, None] + k == columns).astype(x.dtype if dtype is None else dtype_of(dtype))


@RULES("Range", op=base.range)
def range_(
    start: SDVariable, limit: SDVariable, delta: SDVariable, *, stash_type: int = 1
) -> SDVariable:
    def argument(x: SDVariable) -> Any:
        if is_integer(x.dtype):
            known = known_elements(x)[0]
            return scalar(x) if known is None else known
        return in_dtype(scalar(x), x if x.itemsize > 2 else dtype_of(stash_type))

    return base.range(*map(argument, (start, limit, delta)), dtype=start.dtype)


@RULES("OneHot", op=base.one_hot)
def one_hot(
    indices: SDVariable, depth: SDVariable, values: SDVariable, *, axis: int = -1
) -> SDVariable:
    count, places = size(depth), in_dtype(indices, INT64)
    places = where(places < 0, places + count, places)
    return base.one_hot(places, count, axis, values[1], values[0], values.dtype)


# No rule takes a `seed`: the draws come from the graph's seed, and would not be the ones asked for.


@RULES("RandomUniform", op="random_uniform")
def uniform(*, shape: Shape, dtype: int = 1, low: float = 0.0, high: float = 1.0) -> SDVariable:
    return ops.random.uniform(low, high, shape, dtype_of(dtype))


@RULES("RandomNormal", op="random_normal")
def normal(*, shape: Shape, dtype: int = 1, mean: float = 0.0, scale: float = 1.0) -> SDVariable:
    return ops.random.normal(mean, scale, shape, dtype_of(dtype))


@RULES("RandomUniformLike", op="random_uniform")
def uniform_like(x: SDVariable, *, dtype: int = 0, low: float = 0.0, high: float = 1.0) -> Any:
    return ops.random.uniform(low, high, x.sizes, dtype_of(dtype) if dtype else x.dtype)


@RULES("RandomNormalLike", op="random_normal")
def normal_like(x: SDVariable, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0) -> Any:
    return ops.random.normal(mean, scale, x.sizes, dtype_of(dtype) if dtype else x.dtype)


@RULES("Bernoulli", op="random_bernoulli")
def bernoulli(p: SDVariable, *, dtype: int = 0) -> SDVariable:
    return ops.random.bernoulli(p, p.sizes, dtype_of(dtype) if dtype else p.dtype)


@RULES("Dropout", op="dropout")
def dropout(
    x: SDVariable,
    rate: SDVariable | None = None,
    training: SDVariable | None = None,
    *,
    node: Node,
    ratio: float = 0.5,
    seed: int | None = None,
) -> list[Any]:
    """The model's own `training` input decides, not the mode of the call."""
    if training is None or known_ints(training) == (0,):
        mask_dtype = BOOL if node.opset >= 10 else x.dtype
        return [x, *(base.ones_like(x, mask_dtype) for _ in range(1, node.output_count))]
    if seed is not None:
        raise UnsupportedError("the attribute 'seed' is not supported in training mode")
    dropped = where(scalar(training), ratio if rate is None else scalar(rate), 0)
    stays = ops.random.uniform(shape=x.sizes) >= dropped
    return [where(stays, x * (1 / (1 - dropped)).astype(x.dtype), 0), stays]
