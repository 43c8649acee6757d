"""Triangles and bands, and the products and diagonals that other namespaces have too."""

from numpy.typing import DTypeLike

from samediff.graph.composite import composite
from samediff.graph.variable import SDVariable, SizeLike, constant
from samediff.ops.base.products import matmul, mmul
from samediff.ops.base.triangles import diagonal_numbers, matrix_shape, tril, triu
from samediff.ops.math.matrices import cross, diag, diag_part, trace
from samediff.ops.primitives.arithmetic import where
from samediff.ops.sizes import as_count

__all__ = [
    "cross", "diag", "diag_part", "matmul", "matrix_band_part", "mmul", "trace", "tri", "tril",
    "triu",
]  # fmt: skip


@composite
def tri(
    rows: SizeLike, columns: SizeLike | None = None, k: int = 0, dtype: DTypeLike = "float32"
) -> SDVariable:
    """A matrix (rows, columns) of ones up to diagonal `k` and zeros above; square by default."""
    height = as_count(rows)
    width = height if columns is None else as_count(columns)
    return (diagonal_numbers(height, width) <= k).astype(dtype)


@composite
def matrix_band_part(x: SDVariable, lower: int, upper: int) -> SDVariable:
    """The matrices (..., m, n) with zeros beyond `lower` diagonals below and `upper` above.

    A negative count keeps that whole triangle.
    """
    number = diagonal_numbers(*matrix_shape(x))
    kept = ((-number <= lower) | (lower < 0)) & ((number <= upper) | (upper < 0))
    return where(kept, x, constant(0, x.dtype))
