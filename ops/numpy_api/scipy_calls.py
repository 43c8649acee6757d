"""Makes an op of a special function from SciPy's ufunc and the function's slopes."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from samediff.errors import GradientError
from samediff.graph.composite import Composite, Floating, composite
from samediff.graph.dtypes import FLOAT64
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import chain
from samediff.ops.primitives.elementwise import elementwise, real_floating, scipy_special

type Special = Composite[..., SDVariable]
type Slope = Callable[..., SDVariable]


def by_scipy(name: str, **slopes: Slope) -> Special:
    """The op behind the ufunc `scipy.special.<name>`, for real arguments."""
    return implements(name)(special(name, scipy_special(name), **slopes))


def parts_by_scipy(name: str, **slopes: Slope) -> list[Special]:
    """An op for each result of a ufunc of x that has several. Each slope has its result's name."""

    def part(i: int, op_name: str) -> Special:
        return special(op_name, lambda x: scipy_special(name)(x)[i], x=slopes[op_name])

    parts = [part(i, op_name) for i, op_name in enumerate(slopes)]
    implements(name)(lambda x: tuple(op(x) for op in parts))
    return parts


def special(op_name: str, compute: Callable[..., Any], **slopes: Slope) -> Special:
    """An elementwise op. Each slope takes all its arguments, and is named after the one it is by.

    A gradient by any other argument raises.
    """
    parameters = inspect.signature(next(iter(slopes.values()))).parameters

    def gradient(g: SDVariable, *values: SDVariable) -> tuple[SDVariable, ...]:
        # SciPy works in double precision anyway, and many a slope is a small difference.
        wide = [x.astype(FLOAT64) for x in values[:-1]]
        return tuple(
            chain(g, slopes[p](*wide).astype(g.dtype)) if p in slopes else g for p in parameters
        )

    primitive = elementwise(f"_{op_name}", compute, gradient, real_floating)()

    def body(**given: SDVariable) -> SDVariable:
        operands = (
            given[p] if p in slopes else _without_derivative(given[p], p) for p in parameters
        )
        return primitive.apply(*operands)[0]

    body.__name__ = op_name
    body.__doc__ = f"A special function, differentiable by {' and '.join(slopes)}."
    body.__annotations__ = dict.fromkeys(parameters, "Floating") | {"return": "SDVariable"}
    body.__signature__ = inspect.Signature(list(parameters.values()))  # type: ignore[attr-defined]
    return composite(body)


@composite
def _without_derivative(x: Floating, role: str) -> SDVariable:
    """`x`, as an argument by which its op cannot be differentiated."""
    return x


@_without_derivative.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, role: str) -> NoReturn:
    raise GradientError(f"it has no derivative by {role}", "Wrap that in sd.stop_gradient.")
