"""Ufuncs on the digits of numbers. They are too rare to be compiled, so NumPy computes them."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from samediff.graph.composite import composite
from samediff.graph.dtypes import INT32, DataType, WeakOrDataType, resolve_ufunc
from samediff.graph.function import Gradients
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import as_type
from samediff.ops.dispatch import implements
from samediff.ops.primitives.elementwise import Binary, Elementwise, binary, unary

implements("gcd")(binary("gcd", "The greatest common divisor"))
implements("lcm")(binary("lcm", "The least common multiple"))
implements("bitwise_count")(unary("bitwise_count", "The number of 1 bits in |x|"))

ldexp: Binary = implements("ldexp")(
    binary("ldexp", "x * 2**y", grad=lambda g, x, n, y: (ldexp(g, n), None))
)


def _exponent_types(dtypes: tuple[WeakOrDataType, ...]) -> tuple[DataType, ...]:
    return resolve_ufunc(np.frexp, dtypes)[0], INT32


_exponent = unary(
    "_exponent", "The binary exponent", lambda x: np.frexp(x)[1], types=_exponent_types
)


@implements("frexp")
@composite
def frexp(x: SDVariable) -> tuple[SDVariable, SDVariable]:
    """m and the int32 n for which x = m * 2**n and 1/2 <= |m| < 1, with the shape of `x`."""
    exponent = _exponent(x)
    return ldexp(x, -exponent), exponent


class _InOwnPrecision(Elementwise):
    """An op that depends on the precision, so that float16 must not be widened for it."""

    def expand(self) -> Sequence[SDVariable] | None:
        dtypes = self.signature()
        if all(x.dtype == dtype for x, dtype in zip(self.args, dtypes)):
            return None
        return self.apply(*map(as_type, self.args, dtypes))


class NextAfter(_InOwnPrecision):
    op_name = "nextafter"
    function = np.nextafter
    type_rule = cache(partial(resolve_ufunc, np.nextafter))

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [*grads, None]


class Spacing(_InOwnPrecision):
    op_name = "spacing"
    function = np.spacing
    type_rule = cache(partial(resolve_ufunc, np.spacing))


implements("nextafter")(NextAfter())
implements("spacing")(Spacing())
