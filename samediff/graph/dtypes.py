"""The supported dtypes and NumPy 2's promotion among them."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from samediff.errors import DTypeError

type Array = NDArray[Any]
type DataType = np.dtype[Any]
# A Python scalar takes part in promotion as its type: int, float or complex.
type WeakOrDataType = DataType | type

BOOL: DataType = np.dtype("bool")
INT32: DataType = np.dtype("int32")
INT64: DataType = np.dtype("int64")
UINT64: DataType = np.dtype("uint64")
FLOAT16: DataType = np.dtype("float16")
FLOAT32: DataType = np.dtype("float32")
FLOAT64: DataType = np.dtype("float64")
COMPLEX64: DataType = np.dtype("complex64")
COMPLEX128: DataType = np.dtype("complex128")

INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
_BUILT_IN = (BOOL, *INTEGERS, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
_CANONICAL = {dtype: dtype for dtype in _BUILT_IN}
DTYPE_NAMES = (*(dtype.name for dtype in _BUILT_IN), "bfloat16")


@cache
def _ml_dtypes() -> Any:
    """The home of bfloat16. It takes longer to import than all of samediff, so it waits."""
    import ml_dtypes

    return ml_dtypes


def as_dtype(dtype: DTypeLike) -> DataType:
    """The supported dtype that `dtype` names, in this machine's byte order."""
    try:
        wants_bfloat16 = isinstance(dtype, str) and dtype == "bfloat16"
        resolved = np.dtype(_ml_dtypes().bfloat16 if wants_bfloat16 else dtype)
        if is_bfloat16(resolved):
            return np.dtype(resolved.type)
        return _CANONICAL[resolved if resolved.isnative else resolved.newbyteorder()]
    except KeyError, TypeError:
        hint = f"Use one of: {', '.join(DTYPE_NAMES)}"
        raise DTypeError(f"{dtype!r} is not a supported dtype", hint) from None


def is_supported(dtype: DataType) -> bool:
    return dtype in _CANONICAL or is_bfloat16(dtype)


def is_bfloat16(dtype: WeakOrDataType) -> bool:
    return not isinstance(dtype, type) and dtype.type.__name__ == "bfloat16"


def kind(dtype: DataType) -> str:
    """NumPy's kind letter (b, i, u, f or c), with bfloat16 counted as a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def is_integer(dtype: DataType) -> bool:
    return dtype.kind in "iu"


def is_complex(dtype: DataType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DataType) -> bool:
    """Whether values of this dtype can have gradients: floats and complex numbers."""
    return kind(dtype) in "fc"


def is_half(dtype: DataType) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def widened(dtype: DataType) -> DataType:
    """The dtype in which arithmetic on `dtype` is done."""
    return FLOAT32 if is_half(dtype) else dtype


def real_dtype(dtype: DataType) -> DataType:
    """The dtype of the real part."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def unsigned_dtype(dtype: DataType) -> DataType:
    """The unsigned integer of the same width."""
    return as_dtype(f"uint{8 * dtype.itemsize}")


def require_ordered(dtype: DataType) -> None:
    if is_complex(dtype):
        raise DTypeError("complex numbers have no order")


def finite_range(dtype: DataType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    require_ordered(dtype)
    if dtype == BOOL:
        return False, True
    limits = np.iinfo(dtype) if is_integer(dtype) else finfo(dtype)
    return limits.min, limits.max


def finfo(dtype: DataType) -> Any:
    """`np.finfo`, for bfloat16 too."""
    return (_ml_dtypes().finfo if is_bfloat16(dtype) else np.finfo)(dtype)


@cache
def promote(*dtypes: WeakOrDataType) -> DataType:
    """The dtype that holds all of `dtypes`.

    >>> promote(FLOAT32, float), promote(FLOAT32, INT64), promote(as_dtype("bfloat16"), FLOAT16)
    (dtype('float32'), dtype('float64'), dtype('float32'))
    """
    operands, half = _without_bfloat16(dtypes)
    result = np.result_type(*(d() if isinstance(d, type) else d for d in operands))
    return half if result == FLOAT16 else as_dtype(result)


def resolve_ufunc(
    ufunc: np.ufunc,
    dtypes: tuple[WeakOrDataType, ...],
    result: DataType | None = None,
    casting: Any = "same_kind",
) -> tuple[DataType, ...]:
    """The dtypes that `ufunc` casts its operands to, followed by those of its results.

    `result` and `casting` are the `dtype=` and `casting=` of a call.
    """
    if all(isinstance(dtype, type) for dtype in dtypes):
        dtypes = tuple(map(np.dtype, dtypes))
    operands, half = _without_bfloat16(dtypes)
    if result is not None and is_half(result):
        result, half = FLOAT16, result
    signature = (None,) * ufunc.nin + (result,) * ufunc.nout
    try:
        unknown = (None,) * ufunc.nout
        resolved = ufunc.resolve_dtypes((*operands, *unknown), signature=signature, casting=casting)
        return tuple(half if dtype == FLOAT16 else as_dtype(dtype) for dtype in resolved)
    except TypeError:
        names = " and ".join(d.__name__ if isinstance(d, type) else d.name for d in dtypes)
        raise DTypeError(f"not defined for {names}") from None


def _without_bfloat16(dtypes: tuple[WeakOrDataType, ...]) -> tuple[list[Any], DataType]:
    """NumPy has no rules for bfloat16, so it borrows float16's; the two meet in float32."""
    if not any(map(is_bfloat16, dtypes)):
        return list(dtypes), FLOAT16
    stand_in = FLOAT32 if FLOAT16 in dtypes else FLOAT16
    return [stand_in if is_bfloat16(dtype) else dtype for dtype in dtypes], as_dtype("bfloat16")
