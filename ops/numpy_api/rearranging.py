"""NumPy's ways to turn, broadcast and walk over an array."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.shapes import (
    as_int,
    broadcast_shapes,
    normalize_axes,
    normalize_axis,
    replace_axis,
)
from samediff.graph.sizes import product
from samediff.graph.variable import Axes, SDVariable, ShapeLike, as_variables
from samediff.ops.base.shaping import (
    concat,
    expand_dims,
    moveaxis,
    ravel,
    reshape,
    reverse,
    swapaxes,
)
from samediff.ops.control_flow import scan
from samediff.ops.dispatch import implements
from samediff.ops.math.merging import meshgrid
from samediff.ops.primitives.indexing import Gather, iota
from samediff.ops.primitives.movement import Windows, broadcast, filled, reshaped
from samediff.ops.sizes import as_shape, size_value

implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: x.mT)
implements(np.flipud)(lambda x: reverse(x, 0))
implements(np.fliplr)(lambda x: reverse(x, 1))


@implements(np.rollaxis)
def _rollaxis(x: SDVariable, axis: int, start: int = 0) -> SDVariable:
    axis = normalize_axis(axis, x.ndim)
    start = start if start == x.ndim else normalize_axis(start, x.ndim)
    return moveaxis(x, axis, start - (axis < start))


@implements(np.rot90)
@composite
def rot90(x: SDVariable, k: int = 1, axes: tuple[int, int] = (0, 1)) -> SDVariable:
    """`x` turned `k` quarter turns from the first of `axes` toward the second."""
    if len(axes) != 2:
        raise ArgumentError(f"a plane has two axes, not {len(axes)}")
    first, second = normalize_axes(axes, x.ndim)
    for _ in range(as_int(k, "k") % 4):
        x = swapaxes(reverse(x, second), first, second)
    return x


@implements(np.resize)
@composite
def numpy_resize(x: SDVariable, shape: ShapeLike) -> SDVariable:
    """The elements of `x`, repeated or cut short to fill `shape`; zeros if there are none."""
    sizes = as_shape(shape)
    # The spare zero is read only if `x` is empty, where the remainders are all 0.
    source = concat([ravel(x), filled(0, (1,), x.dtype)])
    return reshaped(Gather()(source, iota(product(sizes)) % size_value(x.size)), sizes)


@implements(np.broadcast_arrays)
def _broadcast_arrays(*arrays: Any) -> tuple[SDVariable, ...]:
    return broadcast_arrays(arrays)


@composite
def broadcast_arrays(arrays: Sequence[SDVariable]) -> tuple[SDVariable, ...]:
    """Each array in the broadcast shape of all."""
    shape = broadcast_shapes(*(x.sizes for x in arrays))
    return tuple(broadcast(x, shape) for x in arrays)


@implements(np.meshgrid)
def _meshgrid(*vectors: Any, sparse: bool = False, indexing: str = "xy") -> tuple[SDVariable, ...]:
    grids = meshgrid(vectors, indexing)
    if not sparse:
        return grids
    rank = len(grids)
    axes = [1, 0, *range(2, rank)] if indexing == "xy" and rank > 1 else range(rank)
    lines = zip(as_variables(vectors)[1], axes)
    return tuple(reshape(x, replace_axis((1,) * rank, axis, x.size)) for x, axis in lines)


@implements(np.lib.stride_tricks.sliding_window_view)
@composite
def sliding_window_view(x: SDVariable, window_shape: ShapeLike, axis: Axes = None) -> SDVariable:
    """Every window along `axis` (by default all), with the places in it as new last axes."""
    window = as_shape(window_shape)
    listed = range(x.ndim) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    if len(window) != len(listed):
        raise ShapeError(f"a window with {len(window)} axes cannot slide along {len(listed)}")
    for along, size in zip([normalize_axis(i, x.ndim) for i in listed], window):
        x = Windows(axes=(along,), steps=(1,), dilations=(1,), window=(size,))(x)
    return x


@implements(np.apply_along_axis)
def _apply_along_axis(
    function: Callable[..., Any], axis: int, x: SDVariable, *args: Any, **kwargs: Any
) -> SDVariable:
    """`function` is called once, on a variable that stands for each vector in turn."""
    axis = normalize_axis(axis, x.ndim)
    vectors = moveaxis(x, axis, -1)
    others = vectors.sizes[:-1]
    rows = reshape(vectors, (product(others), x.sizes[axis]))
    _, results = scan(lambda _, row: (None, function(row, *args, **kwargs)), None, rows)
    added = results.ndim - 1
    stacked = reshape(results, others + results.sizes[1:])
    return moveaxis(stacked, range(-added, 0), range(axis, axis + added))


@implements(np.apply_over_axes)
def _apply_over_axes(function: Callable[..., Any], x: SDVariable, axes: Axes) -> SDVariable:
    for axis in normalize_axes(axes, x.ndim):
        y = function(x, axis)
        x = y if y.ndim == x.ndim else expand_dims(y, axis)
    return x
