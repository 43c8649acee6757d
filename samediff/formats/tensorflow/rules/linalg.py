"""Products, diagonals, decompositions and Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samediff.errors import one_of
from samediff.formats.importing.idioms import in_dtype
from samediff.formats.importing.known import number, numbers, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import INT32, DataType
from samediff.graph.sizes import Dim, max_size, min_size
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops import base, fft, linalg, math

RULES.direct(
    {
        "Cholesky": linalg.cholesky,
        "Cross": math.cross,
        "Diag": math.diag,
        "DiagPart": math.diag_part,
        "MatrixDeterminant": linalg.matrix_determinant,
        "MatrixExponential": linalg.expm,
    }
)


def _adjoint(a: SDVariable, wanted: bool = True) -> SDVariable:
    if not wanted:
        return a
    return base.swapaxes(math.conj(a) if a.dtype.kind == "c" else a, -1, -2)


@RULES("MatMul", op=base.mmul)
def _matmul(
    a: SDVariable, b: SDVariable, *, transpose_a: bool = False, transpose_b: bool = False
) -> SDVariable:
    return base.mmul(a, b, transpose_x=transpose_a, transpose_y=transpose_b)


@RULES("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", op=base.matmul)
def _batch_matmul(
    a: SDVariable,
    b: SDVariable,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    Ta: object = None,
    Tb: object = None,
    Tout: DataType | None = None,
) -> SDVariable:
    if Tout is not None:
        a, b = a.astype(Tout), b.astype(Tout)
    return _adjoint(a, adj_x) @ _adjoint(b, adj_y)


RULES("Einsum", op="einstein_sum")(lambda *operands, equation: base.einsum(equation, *operands))


# Diagonals.


class _Band(NamedTuple):
    """The diagonals `low` to `high` of a matrix, packed into rows from the highest down."""

    low: int
    high: int
    rows: Dim
    columns: Dim
    align: str

    @classmethod
    def of(cls, k: SDVariable | None, shape: Sequence[Dim], align: str) -> _Band:
        one_of(align, ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"), "align")
        return cls(*_limits(k), shape[-2], shape[-1], align)

    @property
    def longest(self) -> Dim:
        return min_size(self.rows + min(self.high, 0), self.columns - max(self.low, 0))

    def length(self, k: SDVariable) -> SDVariable:
        return base.scalar_min(
            base.scalar_min(k, 0) + self.rows, as_variable(self.columns) - base.scalar_max(k, 0)
        )

    def start(self, k: SDVariable) -> SDVariable:
        """Where diagonal `k` begins in its row."""
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        is_right = ((k > 0) & above) | ((k < 0) & below) | ((k == 0) & (above and below))
        return base.where(is_right, as_variable(self.longest) - self.length(k), 0)


def _limits(k: SDVariable | None) -> tuple[int, int]:
    limits = [0] if k is None else numbers(k)
    return limits[0], limits[-1]


@RULES("MatrixDiagPart", "MatrixDiagPartV3")
def _diag_part(
    x: SDVariable,
    k: SDVariable | None = None,
    padding: SDVariable | int = 0,
    *,
    align: str = "RIGHT_LEFT",
) -> SDVariable:
    band = _Band.of(k, x.sizes, align)
    diagonals = band.high - base.range(band.high - band.low + 1)[:, None]
    along = base.range(band.longest) - band.start(diagonals)
    exists = (along >= 0) & (along < band.length(diagonals))
    i, j = (base.where(exists, along + base.scalar_max(d, 0), 0) for d in (-diagonals, diagonals))
    packed = base.where(exists, x[..., i, j], padding).astype(x.dtype)
    return base.squeeze(packed, -2) if band.low == band.high else packed


@RULES("MatrixSetDiag", "MatrixSetDiagV3")
def _set_diag(
    x: SDVariable, packed: SDVariable, k: SDVariable | None = None, *, align: str = "RIGHT_LEFT"
) -> SDVariable:
    band = _Band.of(k, x.sizes, align)
    packed = base.expand_dims(packed, -2) if band.low == band.high else packed
    i, j = base.range(band.rows)[:, None], base.range(band.columns)
    inside = (j - i >= band.low) & (j - i <= band.high)
    places = band.high - (j - i), base.scalar_min(i, j) + band.start(j - i)
    return base.where(inside, packed[(..., *(base.where(inside, p, 0) for p in places))], x)


@RULES("MatrixDiag", "MatrixDiagV3")
def _diag(
    packed: SDVariable,
    k: SDVariable | None = None,
    rows: SDVariable | None = None,
    columns: SDVariable | None = None,
    padding: SDVariable | int = 0,
    *,
    align: str = "RIGHT_LEFT",
) -> SDVariable:
    (low, high), longest = _limits(k), packed.sizes[-1]
    least = longest - min(high, 0), longest + max(low, 0)
    given = [-1 if n is None else number(n) for n in (rows, columns)]
    shape = [m if n == -1 else n for m, n in zip(least, given)]
    if given == [-1, -1]:
        shape = [max_size(*least)] * 2
    batch = packed.sizes[: -1 if low == high else -2]
    return _set_diag(base.fill((*batch, *shape), padding, packed.dtype), packed, k, align=align)


def _left_aligned(rule: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    return lambda *inputs: rule(*inputs, align="LEFT_LEFT")


RULES("MatrixDiagV2")(_left_aligned(_diag))
RULES("MatrixDiagPartV2")(_left_aligned(_diag_part))
RULES("MatrixSetDiagV2")(_left_aligned(_set_diag))


@RULES("MatrixBandPart", op=linalg.matrix_band_part)
def _band_part(x: SDVariable, lower: SDVariable, upper: SDVariable) -> SDVariable:
    k = base.range(x.sizes[-1]) - base.range(x.sizes[-2])[:, None]
    inside = ((lower < 0) | (-k <= lower)) & ((upper < 0) | (k <= upper))
    return base.where(inside, x, base.zeros_like(x))


# Systems and decompositions.


@RULES("LogMatrixDeterminant", op=linalg.slogdet)
def _log_determinant(a: SDVariable) -> list[SDVariable]:
    return [in_dtype(y, a) for y in linalg.slogdet(a)]


@RULES("MatrixInverse", op=linalg.matrix_inverse)
def _inverse(a: SDVariable, *, adjoint: bool = False) -> SDVariable:
    return linalg.matrix_inverse(_adjoint(a, adjoint))


@RULES("MatrixSolve", op=linalg.solve)
def _solve(a: SDVariable, b: SDVariable, *, adjoint: bool = False) -> SDVariable:
    return linalg.solve(a, b, adjoint)


@RULES("MatrixTriangularSolve", op=linalg.triangular_solve)
def _triangular_solve(
    a: SDVariable, b: SDVariable, *, lower: bool = True, adjoint: bool = False
) -> SDVariable:
    return linalg.triangular_solve(a, b, lower, adjoint)


@RULES("MatrixSolveLs", op=linalg.lstsq)
def _lstsq(a: SDVariable, b: SDVariable, penalty: SDVariable, *, fast: bool = True) -> SDVariable:
    return linalg.lstsq(a, b, number(penalty) if fast else 0.0, fast)


@RULES("Lu", op=linalg.lu)
def _lu(a: SDVariable, *, output_idx_type: DataType = INT32) -> list[SDVariable]:
    packed, order = linalg.lu(a)
    return [packed, order.astype(output_idx_type)]


@RULES("Qr", op=linalg.qr)
def _qr(a: SDVariable, *, full_matrices: bool = False) -> Any:
    return linalg.qr(a, "complete" if full_matrices else "reduced")


@RULES("Svd", op=linalg.svd)
def _svd(a: SDVariable, *, compute_uv: bool = True, full_matrices: bool = False) -> Any:
    if not compute_uv:
        return [linalg.svdvals(a).astype(a.dtype), *(base.zeros(0, a.dtype) for _ in "uv")]
    u, s, vh = linalg.svd(a, full_matrices)
    return [s.astype(a.dtype), u, _adjoint(vh)]


@RULES("SelfAdjointEigV2", op=linalg.eigh)
def _eigh(a: SDVariable, *, compute_v: bool = True) -> list[SDVariable]:
    values, vectors = linalg.eigh(a) if compute_v else (linalg.eigvalsh(a), base.zeros(0, a.dtype))
    return [values.astype(a.dtype), vectors]


def _fourier(transform: Callable[..., SDVariable], rank: int) -> Callable[..., SDVariable]:
    def rule(
        x: SDVariable,
        lengths: SDVariable | None = None,
        *,
        Treal: object = None,
        Tcomplex: object = None,
    ) -> SDVariable:
        return transform(x, None if lengths is None else sizes(lengths), range(-rank, 0))

    return rule


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    for _name, _transform in {
        "FFT": fft.fftn,
        "IFFT": fft.ifftn,
        "RFFT": fft.rfftn,
        "IRFFT": fft.irfftn,
    }.items():
        RULES(_name + _suffix, op=_transform)(_fourier(_transform, _rank))
