"""Reading a user's array as a declared dtype, without losing what it means."""

from typing import Any

import numpy as np

from samediff.errors import FeedTypeError, SameDiffError
from samediff.graph.dtypes import BOOL, FLOAT64, UINT64, Array, DataType, is_integer, kind

_KIND_ORDER = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def convert(value: Any, dtype: DataType, role: str) -> Array:
    """`value` as an aligned, C-ordered array of `dtype`, cast only within its kind or upward."""
    if type(value) is dtype.type or (type(value) is float and dtype == FLOAT64):
        return np.array(value, dtype)
    if type(value) is np.ndarray and value.dtype is dtype and value.flags.aligned:
        return np.asarray(value, order="C")
    is_subclass = isinstance(value, np.ndarray) and type(value) is not np.ndarray
    if is_subclass and np.ma.is_masked(value):  # np.ma is slow to load.
        raise FeedTypeError(f"{role} has masked elements", "Fill them first, with .filled(value).")
    if isinstance(value, dict):
        raise FeedTypeError(f"{role} must be an array, not a dict")
    try:
        array = np.asarray(value)
    except SameDiffError:
        raise
    except (ValueError, TypeError) as error:
        raise FeedTypeError(f"{role} is not an array: {error}") from None
    if array.dtype.kind in "fO" and array.dtype != dtype and _holds_python_integers(value):
        array = _from_wide_integers(value, dtype, role)
    if array.dtype != dtype and array.size:
        _check_cast(array, dtype, role)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, "C", copy=not array.flags.aligned)
    # An equal dtype may be another object (long long for int64); native code compares identity.
    return converted.view(dtype) if converted.dtype is not dtype else converted


def _holds_python_integers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_holds_python_integers, value))
    return isinstance(value, int)


def _from_wide_integers(value: Any, dtype: DataType, role: str) -> Array:
    """Left to itself, NumPy makes floats or objects of integers beyond int64."""
    try:
        return np.array(value, UINT64 if dtype == BOOL else dtype)
    except OverflowError:
        raise FeedTypeError(f"{role} holds an integer that does not fit in {dtype}") from None


def _check_cast(array: Array, dtype: DataType, role: str) -> None:
    order = _KIND_ORDER.get(kind(array.dtype))
    if order is None:
        raise FeedTypeError(f"{role} must hold {dtype} numbers, but holds {array.dtype}")
    if order > _KIND_ORDER[kind(dtype)]:
        raise FeedTypeError(
            f"{role} is {array.dtype}, which {dtype} cannot hold",
            f"Cast it yourself with .astype('{dtype}') if that loses nothing.",
        )
    if is_integer(dtype) and not np.can_cast(array.dtype, dtype):
        limits = np.iinfo(dtype)
        for extreme in (int(array.min()), int(array.max())):
            if not limits.min <= extreme <= limits.max:
                raise FeedTypeError(f"{role} holds {extreme}, which does not fit in {dtype}")
