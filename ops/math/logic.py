"""Logical operators, tests of order, and searches for elements. `axis=None` means all axes."""

from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, INT64, UINT64, unsigned_dtype
from samediff.graph.shapes import normalize_axes, require_rank
from samediff.graph.variable import Axes, Operand, SDVariable, constant
from samediff.ops.base.conditions import Condition, match_condition
from samediff.ops.base.indexing import nonzero, positions
from samediff.ops.base.reductions import reduction
from samediff.ops.base.shaping import as_type, in_common_dtype, ravel
from samediff.ops.base.sorting import searchsorted, sort
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import Gather
from samediff.ops.sizes import size_value

__all__ = [
    "and_", "first_index", "iamax", "iamin", "is_max", "is_non_decreasing",
    "is_strictly_increasing", "last_index", "list_diff", "or_", "xor",
]  # fmt: skip


@implements("logical_and")
@composite
def logical_and(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether both are non-zero, with the broadcast shape."""
    return as_type(x, BOOL) & as_type(y, BOOL)


@implements("logical_or")
@composite
def logical_or(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether either is non-zero, with the broadcast shape."""
    return as_type(x, BOOL) | as_type(y, BOOL)


@implements("logical_xor")
@composite
def logical_xor(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether exactly one is non-zero, with the broadcast shape."""
    return as_type(x, BOOL) ^ as_type(y, BOOL)


and_, or_, xor = logical_and, logical_or, logical_xor


@composite
def is_max(x: SDVariable, axis: Axes = None) -> SDVariable:
    """A mask, with the shape of `x`, of all the elements that are largest along `axis`."""
    return x == x.max(axis, keepdims=True)


@reduction
def is_non_decreasing(x: SDVariable) -> SDVariable:
    """Whether each element of the flattened array is at least the one before: a bool scalar."""
    flat = ravel(x)
    return (flat[:-1] <= flat[1:]).all()


@reduction
def is_strictly_increasing(x: SDVariable) -> SDVariable:
    """Whether each element of the flattened array is above the one before: a bool scalar."""
    flat = ravel(x)
    return (flat[:-1] < flat[1:]).all()


def _magnitude(x: SDVariable) -> SDVariable:
    """|x|, which for the lowest integer fits only an unsigned dtype."""
    return abs(x).astype(unsigned_dtype(x.dtype)) if x.dtype.kind == "i" else abs(x)


@reduction
def iamax(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The int64 index of the first largest |x| along `axis`, or in the flattened array."""
    return _magnitude(x).argmax(axis, keepdims=keepdims)


@reduction
def iamin(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The int64 index of the first smallest |x| along `axis`, or in the flattened array."""
    return _magnitude(x).argmin(axis, keepdims=keepdims)


def first_index(
    x: Operand,
    condition: Condition,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    name: str | None = None,
) -> SDVariable:
    """The int64 index of the first element along `axis` that meets `condition`, or -1.

    `condition` is a function of a variable, or a mask. Several axes are counted through as one.
    """
    return _first_index(match_condition(x, condition), axis, keepdims, name=name)


def last_index(
    x: Operand,
    condition: Condition,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    name: str | None = None,
) -> SDVariable:
    """The int64 index of the last element along `axis` that meets `condition`, or -1.

    `condition` is a function of a variable, or a mask. Several axes are counted through as one.
    """
    return _last_index(match_condition(x, condition), axis, keepdims, name=name)


@reduction
def _first_index(mask: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    # As an unsigned number, -1 comes after every place.
    places = _matching_places(mask, axis).astype(UINT64)
    return places.min(axis, keepdims=keepdims, initial=constant(2**64 - 1, UINT64)).astype(INT64)


@reduction
def _last_index(mask: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    return _matching_places(mask, axis).max(axis, keepdims=keepdims, initial=-1)


def _matching_places(mask: SDVariable, axis: Axes) -> SDVariable:
    """Each true element's place along the flattened axes, and -1 for the others."""
    places = constant(0, INT64)
    for i in sorted(normalize_axes(axis, mask.ndim)):
        places = places * size_value(mask.sizes[i]) + positions(mask.sizes, i)
    return where(mask, places, -1)


@composite
def list_diff(x: SDVariable, y: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The elements of the vector `x` that are not in `y`, in order, and their int64 indices."""
    require_rank(x.sizes, 1, "x")
    wanted, unwanted = in_common_dtype(x, ravel(y))
    is_listed = searchsorted(sort(unwanted), wanted) < searchsorted(sort(unwanted), wanted, "right")
    (places,) = nonzero(~is_listed | (x != x))
    return Gather()(x, places), places
