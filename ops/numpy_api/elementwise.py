"""NumPy's elementwise functions that are not ufuncs. Each result has the broadcast shape."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, UnsupportedError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    as_dtype,
    finfo,
    is_complex,
    is_inexact,
    is_integer,
    widened,
)
from samediff.graph.shapes import as_int, broadcast_shapes
from samediff.graph.variable import Operand, SDVariable, constant
from samediff.ops.base.creation import full_like
from samediff.ops.base.indexing import brought_in_range, checked_indices
from samediff.ops.base.shaping import as_type, in_common_dtype
from samediff.ops.dispatch import implements, require_castable
from samediff.ops.math.elementwise import clip_by_value, is_finite
from samediff.ops.math.series import sin_pi_over_pi, sinc_series
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.arithmetic import chain_product, complex_, rint, stop_gradient, where
from samediff.ops.primitives.elementary import sin
from samediff.ops.primitives.elementwise import cast, require_real
from samediff.ops.primitives.movement import broadcast

implements(np.real)(arithmetic.real)
implements(np.imag)(arithmetic.imag)
implements(np.fix)(arithmetic.trunc)


@implements(np.astype)
def astype(
    x: SDVariable,
    dtype: DTypeLike,
    *,
    casting: str = "unsafe",
    copy: bool = True,
    name: str | None = None,
) -> SDVariable:
    """`ndarray.astype`. Nothing can write to a variable, so `copy` makes no difference."""
    if casting != "unsafe":
        require_castable(x.dtype, as_dtype(dtype), casting)
    return cast(x, dtype, name=name)


@implements(np.clip, "clip")
def clip(
    x: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
    name: str | None = None,
) -> SDVariable:
    """`np.clip`, whose bounds have two names each."""
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ArgumentError("np.clip takes a_min and a_max, or min and max, but not both")
    low, high = a_min if min is None else min, a_max if max is None else max
    if isinstance(x, SDVariable) and is_integer(x.dtype):
        # A Python integer beyond the dtype's range holds nothing back.
        low = None if type(low) is int and low < np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(x.dtype).max else high
    return clip_by_value(x, low, high, name=name)


@implements(np.round, np.around)
@composite
def around(x: SDVariable, decimals: int = 0) -> SDVariable:
    """x rounded to `decimals` places, halves going to the even digit. The slope is 0."""
    if is_complex(x.dtype):
        return complex_(around(x.real, decimals), around(x.imag, decimals))
    if is_integer(x.dtype) and decimals >= 0:
        return x
    if as_int(decimals, "decimals") == 0:
        return rint(x)
    wide = stop_gradient(as_type(x, FLOAT64 if is_integer(x.dtype) else widened(x.dtype)))
    scale = 10.0 ** min(abs(decimals), sys.float_info.max_10_exp)
    if decimals < 0:
        return as_type(chain_product(rint(wide / scale), scale), x.dtype)
    # A number that overflows when it is scaled has no digits left to drop.
    return as_type(where(is_finite(wide * scale), rint(wide * scale) / scale, wide), x.dtype)


@implements(np.sinc)
@composite
def sinc(x: Floating) -> SDVariable:
    """sin(pi x) / (pi x), which is smooth at 0."""
    if is_complex(x.dtype):
        sine = sin(math.pi * x) / math.pi
    else:
        whole = rint(x)
        parity = where(rint(0.5 * whole) == 0.5 * whole, 1, -1).astype(x.dtype)
        sine = sin_pi_over_pi(x - whole) * parity
    return where(abs(x) <= 0.5, sinc_series(x), sine / x)


@implements(np.isposinf)
def _isposinf(x: SDVariable) -> SDVariable:
    require_real(x.dtype)
    return x == math.inf


@implements(np.isneginf)
def _isneginf(x: SDVariable) -> SDVariable:
    require_real(x.dtype)
    return x == -math.inf


implements(np.iscomplex)(lambda x: x.imag != 0)
implements(np.isreal)(lambda x: x.imag == 0)


@implements(np.nan_to_num)
@composite
def nan_to_num(
    x: SDVariable,
    copy: bool = True,
    nan: SDVariable | None = None,
    posinf: SDVariable | None = None,
    neginf: SDVariable | None = None,
) -> SDVariable:
    """x with 0 for NaN and the largest numbers for the infinities, unless others are given."""
    if not copy:
        raise UnsupportedError("copy=False would write into a variable", "Use the result instead.")
    if is_complex(x.dtype):
        return complex_(*(nan_to_num(part, copy, nan, posinf, neginf) for part in (x.real, x.imag)))
    if not is_inexact(x.dtype):
        return x
    y, largest = x, finfo(x.dtype).max
    cases = [(x != x, nan, 0), (x == math.inf, posinf, largest), (x == -math.inf, neginf, -largest)]
    for found, given, default in cases:
        y = where(found, constant(default, x.dtype) if given is None else given.astype(x.dtype), y)
    return y


@implements(np.isclose)
def _isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> SDVariable:
    return isclose(a, b, rtol, atol, equal_nan)


@composite
def isclose(
    a: SDVariable, b: SDVariable, rtol: SDVariable, atol: SDVariable, equal_nan: bool
) -> SDVariable:
    """Whether |a - b| <= atol + rtol |b|, or both are the same infinity."""
    b = b if is_inexact(b.dtype) else b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & is_finite(b)) | (a == b)
    return close | ((a != a) & (b != b)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Operand, b: Operand, **tolerances: Any) -> SDVariable:
    return _isclose(a, b, **tolerances).all()


@implements(np.array_equal)
@composite
def array_equal(a: SDVariable, b: SDVariable, equal_nan: bool = False) -> SDVariable:
    """A scalar: whether `a` and `b` have the same shape and elements."""
    if a.ndim != b.ndim:
        return constant(False)
    same_shape = constant(True)
    for m, n in zip(a.sizes, b.sizes):
        same_shape = same_shape & arithmetic.equal(m, n)
    a, b = a[tuple(map(slice, b.sizes))], b[tuple(map(slice, a.sizes))]
    equal = (a == b) | ((a != a) & (b != b)) if equal_nan else a == b
    return same_shape & equal.all()


@implements(np.select)
@composite
def select(
    conditions: Sequence[SDVariable],
    choices: Sequence[SDVariable],
    default: SDVariable | None = None,
) -> SDVariable:
    """The choice whose condition is the first to hold, or `default` (0) where none does."""
    if not conditions or len(conditions) != len(choices):
        raise ArgumentError(f"there are {len(conditions)} conditions and {len(choices)} choices")
    y, *options = in_common_dtype(constant(0) if default is None else default, *choices)
    for condition, option in reversed(list(zip(conditions, options))):
        require_castable(condition.dtype, BOOL, "no")
        y = where(condition, option, y)
    return y


@implements(np.piecewise)
def _piecewise(x: SDVariable, conditions: Any, pieces: Sequence[Any], *args: Any, **kw: Any) -> Any:
    """Each piece is computed everywhere. What it gives outside its region has no effect."""
    conditions = list(conditions) if isinstance(conditions, list | tuple) else [conditions]
    if len(pieces) - len(conditions) not in (0, 1):
        raise ArgumentError(
            f"np.piecewise: {len(pieces)} pieces do not fit {len(conditions)} regions"
        )
    values = [piece(x, *args, **kw) if callable(piece) else piece for piece in pieces]
    y = full_like(x, values[-1] if len(pieces) > len(conditions) else 0)
    for condition, value in zip(conditions, values):
        y = where(condition, full_like(x, value), y)
    return y


@implements(np.choose)
@composite
def choose(index: SDVariable, choices: Sequence[SDVariable], mode: str = "raise") -> SDVariable:
    """At each place, the element of the choice that `index` names."""
    if not choices:
        raise ArgumentError("there must be at least one choice")
    index = brought_in_range(
        as_type(index, INT64) if index.dtype == BOOL else index, len(choices), mode
    )
    index = checked_indices(index, len(choices), 0, wrap=False)
    y, *others = in_common_dtype(*choices)
    for i, other in enumerate(others, 1):
        y = where(index >= i, other, y)
    return broadcast(y, broadcast_shapes(y.sizes, index.sizes))
