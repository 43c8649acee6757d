"""What the linear algebra shares. Matrices are the last two axes; the axes before are a batch."""

from collections.abc import Callable

from samediff.errors import MatrixShapeError
from samediff.graph.dtypes import DataType
from samediff.graph.scope import require_zero
from samediff.graph.shapes import broadcast_shapes, require_equal
from samediff.graph.sizes import Dim
from samediff.graph.types import format_shape
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.triangles import diagonal_numbers, matrix_shape
from samediff.ops.primitives.arithmetic import conjugated, where
from samediff.ops.primitives.movement import broadcast, uniform_value
from samediff.ops.primitives.reduction import Contract


def square(a: SDVariable) -> SDVariable:
    """`a`, whose matrices must be square, with one size for both of their axes."""
    m, n = matrix_shape(a)
    reason = f"the matrix must be square, but its shape is {format_shape((m, n))}"
    require_zero(m - n, MatrixShapeError(reason))
    n = m if isinstance(m, int) else n
    return broadcast(a, (*a.sizes[:-2], n, n))


def for_columns(
    a: SDVariable, b: SDVariable, solver: Callable[[SDVariable], SDVariable]
) -> SDVariable:
    """The solution of a system whose right-hand side `b` is one vector, or else matrices."""
    if b.ndim == 1:
        return for_columns(a, b[:, None], solver)[..., 0]
    rows, (given, columns) = a.sizes[-2], matrix_shape(b)
    hint = "A batch of vectors is b[..., None]." if columns == rows else None
    require_equal(rows, given, "a has {0} rows but b has {1}", hint)
    return solver(broadcast(b, (*b.sizes[:-2], rows, columns)))


def adjoint_of(a: SDVariable) -> SDVariable:
    return conjugated(a.mT)


def identity_matrix(n: Dim, dtype: DataType) -> SDVariable:
    return (diagonal_numbers(n, n) == 0).astype(dtype)


def by_triangle(
    below: SDVariable, on: SDVariable | float, above: SDVariable | int = 0
) -> SDVariable:
    """Matrices shaped like `below` whose three parts, split at the diagonal, come from these."""
    number = diagonal_numbers(*below.sizes[-2:])
    return where(number < 0, below, where(number == 0, on, above))


def hermitian_from_lower(a: SDVariable) -> SDVariable:
    return by_triangle(a, a.real, adjoint_of(a))


def is_unused(g: SDVariable) -> bool:
    """Whether a gradient is zero because nothing reads the result that it belongs to."""
    return bool(uniform_value(g) == 0)


def keeping_zeros(g: SDVariable, carried: SDVariable, axis: Axes = -2) -> SDVariable:
    """`carried`, without NaN in the columns that came from zeros in the gradient `g`."""
    return where((carried != carried) & (g == 0).all(axis, keepdims=True), 0, carried)


# In these products a zero in the gradient `g` gives 0, whatever it is multiplied by.


def chain_right(g: SDVariable, a: SDVariable) -> SDVariable:
    """g @ a"""
    return _product(g, a, (True, False))


def chain_left(a: SDVariable, g: SDVariable) -> SDVariable:
    """a @ g"""
    return _product(a, g, (False, True))


def chain_between(a: SDVariable, g: SDVariable, b: SDVariable) -> SDVariable:
    """a @ g @ b"""
    return chain_left(a, chain_right(g, b))


def mutual_matmul(g: SDVariable, h: SDVariable, rank: int) -> SDVariable:
    """g @ h where either may be a gradient, summed over leading axes down to `rank` axes."""
    return _product(g, h, (True, True), rank)


def _product(
    a: SDVariable, b: SDVariable, exact: tuple[bool, bool], rank: int | None = None
) -> SDVariable:
    batch = broadcast_shapes(a.sizes[:-2], b.sizes[:-2])
    *shared, i, j, k = range(len(batch) + 3)
    result = (*shared, i, k)[-(rank or 0) :]
    op = Contract(left=(*shared, i, j), right=(*shared, j, k), result=result, exact=exact)
    return op.apply(*(broadcast(x, batch + x.sizes[-2:]) for x in (a, b)))[0]
