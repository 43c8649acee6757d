"""NumPy's ways to join arrays, to split them, and to insert and delete slices."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, as_dtype, promote
from samediff.graph.shapes import as_int, normalize_axis, padded_shape, replace_axis
from samediff.graph.sizes import Dim, min_size
from samediff.graph.trees import leaves, with_leaves
from samediff.graph.variable import SDVariable, ShapeLike, as_variables, variables_in
from samediff.ops.base import splitting
from samediff.ops.base.indexing import as_int64, checked_indices, gather, getitem, nonzero
from samediff.ops.base.shaping import along, as_type, concat, moveaxis, ravel, reshape, stack
from samediff.ops.base.sorting import argsort
from samediff.ops.dispatch import implements, require_castable
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import broadcast, filled
from samediff.ops.sizes import as_sizes, size_value


def at_least(x: SDVariable, rank: int) -> SDVariable:
    """`x` with axes of size 1 put first, up to `rank`."""
    return reshape(as_type(x, x.dtype), padded_shape(x.sizes, rank))


def _at_least_3d(x: SDVariable) -> SDVariable:
    return x if x.ndim >= 3 else at_least(x, 2)[..., None]


def _for_each(shape: Callable[[SDVariable], SDVariable]) -> Callable[..., Any]:
    def atleast(*arrays: Any) -> Any:
        shaped = tuple(map(shape, as_variables(arrays)[1]))
        return shaped if len(shaped) > 1 else shaped[0]

    return atleast


implements(np.atleast_1d)(_for_each(lambda x: at_least(x, 1)))
implements(np.atleast_2d)(_for_each(lambda x: at_least(x, 2)))
implements(np.atleast_3d)(_for_each(_at_least_3d))


@composite
def hstack(arrays: Sequence[SDVariable], *, dtype: DTypeLike | None = None) -> SDVariable:
    """The arrays joined along axis 1; scalars and vectors end to end."""
    parts = [at_least(x, 1) for x in arrays]
    return concat(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@composite
def vstack(arrays: Sequence[SDVariable], *, dtype: DTypeLike | None = None) -> SDVariable:
    """The arrays joined along axis 0, with vectors as rows."""
    return concat([at_least(x, 2) for x in arrays], dtype=dtype)


def _with_casting(join: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    """`join` with NumPy's check of the cast that `dtype` asks for."""

    def checked_join(
        arrays: Sequence[Any],
        *axes: int | None,
        axis: Any = ...,
        dtype: DTypeLike | None = None,
        casting: str = "same_kind",
    ) -> SDVariable:
        if dtype is not None or casting != "same_kind":
            dtypes = [x.dtype for x in as_variables(list(arrays))[1]]
            for have in dtypes:
                require_castable(
                    have, promote(*dtypes) if dtype is None else as_dtype(dtype), casting
                )
        return join(arrays, *(axes if axis is ... else [axis]), dtype=dtype)

    return checked_join


implements(np.concatenate)(_with_casting(concat))
implements(np.stack)(_with_casting(stack))
implements(np.hstack)(_with_casting(hstack))
implements(np.vstack)(_with_casting(vstack))


@implements(np.dstack)
@composite
def dstack(arrays: Sequence[SDVariable]) -> SDVariable:
    """The arrays joined along axis 2, with (n,) as (1, n, 1) and (m, n) as (m, n, 1)."""
    return concat([_at_least_3d(x) for x in arrays], 2)


@implements(np.column_stack)
@composite
def column_stack(arrays: Sequence[SDVariable]) -> SDVariable:
    """The arrays joined along axis 1, with vectors as columns."""
    return concat([x if x.ndim >= 2 else at_least(x, 2).T for x in arrays], 1)


@implements(np.block)
def _block(nested: Any) -> SDVariable:
    def depth(item: Any) -> int:
        if not isinstance(item, list):
            return 0
        depths = set(map(depth, item))
        if len(depths) != 1:
            raise ArgumentError("np.block needs lists that are not empty and equally deep")
        return 1 + depths.pop()

    def join(item: Any, axis: int) -> SDVariable:
        return (
            concat([join(part, axis + 1) for part in item], axis) if axis else at_least(item, rank)
        )

    _, blocks = as_variables(leaves(nested))
    rank = max(depth(nested), *(x.ndim for x in blocks))
    return join(with_leaves(nested, blocks), -depth(nested))


@implements(np.append)
@composite
def append(x: SDVariable, values: SDVariable, axis: int | None = None) -> SDVariable:
    """`x` followed by `values` along `axis`; both flattened by default."""
    return concat([x, values], axis)


@implements(np.insert)
@composite
def insert(
    x: SDVariable, places: SDVariable, values: SDVariable, axis: int | None = None
) -> SDVariable:
    """`x` with slices of `values` before `places` along `axis`; flattened by default."""
    x, axis = along(x, axis)
    length, values = x.sizes[axis], at_least(values.astype(x.dtype), x.ndim)
    if not places.ndim:
        values = moveaxis(values, 0, axis)
    count = values.sizes[axis] if places.size == 1 else places.size
    places = ravel(as_int64(places, "the places"))
    places = where(places < 0, places + size_value(length), places)
    places = broadcast(checked_indices(places, length + 1, axis, wrap=False), (count,))
    joined = concat([broadcast(values, replace_axis(x.sizes, axis, count)), x], axis)
    # The sort is stable, so each new slice comes before the old one that has its place.
    return gather(joined, argsort(concat([places, iota(length)])), axis)


@implements(np.delete)
def _delete(x: Any, index: Any, axis: int | None = None) -> SDVariable:
    is_static = isinstance(index, int | np.integer | slice) or not variables_in(index)
    return delete(x, index if is_static else as_variables([index])[1][0], axis)


@composite
def delete(x: SDVariable, index: Any, axis: int | None = None) -> SDVariable:
    """`x` without the slices at `index` along `axis`; flattened by default."""
    x, axis = along(x, axis)
    length = x.sizes[axis]
    if isinstance(index, int):
        (place,) = checked_indices(ravel(size_value(index)), length, axis)
        return gather(x, iota(length - 1) + (iota(length - 1) >= place), axis)
    entry = list(index) if isinstance(index, tuple) else index
    if isinstance(length, int) and not variables_in(entry):
        return gather(x, np.delete(np.arange(length), entry), axis)
    return gather(x, nonzero(filled(True, (length,), BOOL).at[entry].set(False))[0], axis)


@implements(np.array_split)
@composite
def array_split(x: SDVariable, cuts: ShapeLike, axis: int = 0) -> list[SDVariable]:
    """`x` cut along `axis` at the given indices, or into so many nearly equal parts."""
    axis = normalize_axis(axis, x.ndim)
    length = x.sizes[axis]
    places: Sequence[Dim]
    if _is_count(cuts):
        count = as_int(cuts, "the number of parts")
        if count < 1:
            raise ArgumentError(f"there must be at least one part, not {count}")
        places = [i * (length // count) + min_size(length % count, i) for i in range(1, count)]
    else:
        places = as_sizes(cuts)
        if not all(
            isinstance(a, int) and isinstance(b, int) and a <= b for a, b in pairwise([0, *places])
        ):
            ranges = pairwise([None, *places, None])
            return [getitem(x, (*[slice(None)] * axis, slice(*ends))) for ends in ranges]
        places = [min_size(length, place) for place in places]
    return list(splitting.split_v(x, [b - a for a, b in pairwise([0, *places, length])], axis))


def _is_count(cuts: Any) -> bool:
    return not isinstance(cuts, Sequence) and not getattr(cuts, "ndim", 0)


@implements(np.split)
def _split(x: SDVariable, cuts: Any, axis: int = 0) -> list[SDVariable]:
    return list(splitting.split(x, cuts, axis) if _is_count(cuts) else array_split(x, cuts, axis))


implements(np.hsplit)(lambda x, cuts: _split(x, cuts, min(x.ndim - 1, 1)))
implements(np.vsplit)(lambda x, cuts: _split(x, cuts, 0))
implements(np.dsplit)(lambda x, cuts: _split(x, cuts, 2))
