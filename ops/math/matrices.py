"""Diagonals, and other small functions of vectors and matrices."""

from numpy.typing import DTypeLike

from samediff.graph.composite import composite
from samediff.graph.shapes import require_equal, require_same_shape
from samediff.graph.sizes import Dim, min_size, product
from samediff.graph.variable import SDVariable, ShapeLike, SizeLike, constant
from samediff.ops.base.indexing import positions
from samediff.ops.base.padding import fitted
from samediff.ops.base.shaping import as_type, moveaxis, ravel, stack
from samediff.ops.base.triangles import matrix_shape
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import Gather, iota
from samediff.ops.primitives.movement import broadcast, reshaped
from samediff.ops.sizes import as_count, as_shape

__all__ = ["cross", "diag", "diag_part", "eye", "set_diag", "trace"]


def _on_diagonal(rows: Dim, columns: Dim) -> SDVariable:
    return positions((rows, columns), 0) == iota(columns)


def _main_diagonals(x: SDVariable) -> SDVariable:
    """(..., m, n) gives (min(m, n), ...)."""
    places = iota(min_size(*matrix_shape(x)))
    diagonals: SDVariable = Gather()(moveaxis(x, (-2, -1), (0, 1)), places, places)
    return diagonals


@composite
def eye(
    rows: SizeLike,
    columns: SizeLike | None = None,
    dtype: DTypeLike = "float32",
    *,
    batch_shape: ShapeLike = (),
) -> SDVariable:
    """Identity matrices of shape (*batch_shape, rows, columns); square by default."""
    height = as_count(rows)
    width = height if columns is None else as_count(columns)
    matrix = _on_diagonal(height, width).astype(dtype)
    return broadcast(matrix, (*as_shape(batch_shape), height, width))


@composite
def diag(x: SDVariable) -> SDVariable:
    """`x` on a diagonal among zeros: (n,) gives (n, n), and (m, n) gives (m, n, m, n)."""
    matrix = where(_on_diagonal(x.size, x.size), ravel(x), constant(0, x.dtype))
    return reshaped(matrix, x.sizes * 2)


@composite
def diag_part(x: SDVariable) -> SDVariable:
    """The inverse of `diag`: (n, n) gives (n,), and (m, n, m, n) gives (m, n)."""
    half = x.sizes[: x.ndim // 2]
    require_same_shape(half, x.sizes[x.ndim // 2 :], "the first half of the axes", "the second")
    return reshaped(_main_diagonals(reshaped(x, (product(half),) * 2)), half)


@composite
def set_diag(x: SDVariable, diagonal: SDVariable) -> SDVariable:
    """The matrices (..., m, n) with `diagonal` (..., min(m, n)) in place of their own."""
    (rows, columns), batch = matrix_shape(x), x.sizes[:-2]
    values = broadcast(as_type(diagonal, x.dtype), (*batch, min_size(rows, columns)))
    row = fitted(values, len(batch), columns)[..., None, :]
    return where(_on_diagonal(rows, columns), row, x)


@composite
def trace(x: SDVariable) -> SDVariable:
    """The sum of each matrix's diagonal: (..., m, n) gives (...)."""
    return _main_diagonals(x).sum(0)


@composite
def cross(a: SDVariable, b: SDVariable) -> SDVariable:
    """The cross products of vectors (..., 3), with the broadcast shape."""
    for x in (a, b):
        require_equal(x.sizes[-1] if x.ndim else 1, 3, "the vectors have {0} elements, not 3")
    turns = [(1, 2), (2, 0), (0, 1)]
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in turns], -1)
