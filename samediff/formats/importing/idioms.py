"""What the rules of more than one format record alike. Axes and sizes may come as tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError
from samediff.formats.importing.known import holds_sizes, known_ints, sizes
from samediff.graph.dtypes import BOOL, INT64, DataType, is_integer
from samediff.graph.shapes import normalize_axis
from samediff.graph.sizes import Dim, product
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops import base
from samediff.ops.control_flow import scan
from samediff.ops.image.filters import cubic
from samediff.ops.numpy_api.searching import UniqueAll, unique_all
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.reduction import identity_of

type Axes = SDVariable | tuple[int, ...] | None
# It takes an array, its axes and `keepdims`.
type Reduction = Callable[..., SDVariable]


def choice[T](value: Any, table: Mapping[Any, T], attribute: str) -> T:
    """What an attribute's value stands for."""
    if value not in table:
        raise UnsupportedError(f"{attribute}={value!r} is not supported, only {list(table)}")
    return table[value]


def in_dtype(y: Any, like: SDVariable | DataType) -> SDVariable:
    """`y` in the dtype that the source gives it, where NumPy's promotion has given it another."""
    dtype = like.dtype if isinstance(like, SDVariable) else like
    return as_variable(y if y.dtype == dtype else y.astype(dtype))


def scalar(x: SDVariable) -> SDVariable:
    """Exporters often give a vector of one element where a scalar is specified."""
    return x if x.type.sizes == () else x.reshape(())


def per_channel(values: SDVariable, x: SDVariable, axis: int = 1) -> SDVariable:
    """A vector shaped to broadcast along one axis of `x`."""
    return base.expand_dims(values.ravel(), range(1, x.ndim - normalize_axis(axis, x.ndim)))


def divide(a: SDVariable, b: SDVariable) -> SDVariable:
    """Integers round toward zero. For sizes that is `//`, which stays symbolic."""
    if not is_integer(a.dtype):
        return a / b
    return a // b if holds_sizes(a) and holds_sizes(b) else (a - base.scalar_floor_mod(a, b)) // b


def keys_weight(distance: SDVariable, a: float) -> SDVariable:
    """The weight of bicubic interpolation, with Keys's coefficient `a`."""
    return cubic(0, -a).weight(abs(distance)) / 6


def shape_for(x: SDVariable, shape: SDVariable, known: Sequence[Any]) -> list[Dim]:
    """The sizes to reshape `x` to. Where `known` has None `shape` tells, and may hold the -1."""
    if None not in known:
        return list(known)
    rest = base.size(x) // np.maximum(abs(shape.prod()), 1)
    revealed = sizes(where(shape == -1, rest, shape))
    return [r if n in (None, -1) else n for n, r in zip(known, revealed)]


def other_axes(axes: SDVariable, rank: int) -> SDVariable:
    """In order, the axes that are not among `axes`."""
    return base.argsort(_flags(axes, rank))[: rank - int(axes.size)]


def _flags(axes: SDVariable, rank: int) -> SDVariable:
    return base.zeros(rank, BOOL).at[axes].set(True)


def reduced(op: Reduction, x: SDVariable, axes: Any, keepdims: bool) -> SDVariable:
    """A reduction in the dtype of `x`, also along axes that only the feeds decide."""
    if axes is None or known_ints(axes) is not None:
        return in_dtype(op(x, known_ints(axes), keepdims=keepdims), x)
    # Each axis is split into a part that stays and a part that goes, one of which has size 1.
    shape, goes = base.shape(x), _flags(axes, x.ndim)
    parts = base.stack([where(goes, 1, shape), where(goes, shape, 1)], 1)
    y = op(x.reshape(parts.ravel()), range(1, 2 * x.ndim, 2), keepdims=False)
    return in_dtype(y if keepdims else y.reshape(shape[other_axes(axes, x.ndim)]), x)


def extreme(op: Reduction, combine: str) -> Reduction:
    """A maximum or minimum that, of no elements, gives the identity where NumPy raises."""
    return lambda x, axes, keepdims: op(
        x, axes, keepdims=keepdims, initial=identity_of(combine, x.dtype)
    )


def along(
    x: SDVariable, axis: SDVariable | int, op: Callable[[SDVariable, int], SDVariable]
) -> SDVariable:
    """`op(x, axis)`, which must keep the rank, also for an axis that only the feeds decide."""
    known = (axis,) if isinstance(axis, int) else known_ints(axis)
    if known is not None:
        return op(x, *known)
    shape, axes = base.shape(x), base.range(x.ndim)
    axis = axes[scalar(as_variable(axis))]
    groups = [where(part, shape, 1).prod() for part in (axes < axis, axes == axis, axes > axis)]
    y = op(x.reshape(groups), 1)
    return y.reshape(shape.at[axis].set(base.size_at(y, 1)))


def distinct(x: SDVariable, axis: int | None, *, ordered: bool, equal_nan: bool) -> UniqueAll:
    """`unique_all` of elements or of slices. Unless `ordered`, they stay in the order of `x`."""
    keys = x.ravel() if axis is None or x.ndim == 1 else _row_ranks(base.moveaxis(x, axis, 0))
    _, firsts, inverse, counts = unique_all(keys, equal_nan)
    if not ordered:
        order = base.argsort(firsts)
        firsts, inverse, counts = firsts[order], base.argsort(order)[inverse], counts[order]
    return UniqueAll(x.take(firsts, axis), firsts, inverse, counts)


def _row_ranks(x: SDVariable) -> SDVariable:
    """Integers that are ordered and equal just as the rows of `x` are."""
    length = x.sizes[0]

    def refine(ranks: SDVariable, column: SDVariable) -> tuple[SDVariable, None]:
        keys = ranks * length + base.searchsorted(base.sort(column), column)
        return base.searchsorted(base.sort(keys), keys), None

    columns = x.reshape(length, product(x.sizes[1:])).T
    ranks: SDVariable = scan(refine, base.zeros(length, INT64), columns)[0]
    return ranks
