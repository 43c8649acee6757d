"""Declaring placeholders, variables and constants."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from samediff.errors import ArgumentError, ShapeError
from samediff.front.core import Core
from samediff.front.initializers import Initializer, initial_values
from samediff.graph.conversion import convert
from samediff.graph.dtypes import FLOAT32, Array, as_dtype
from samediff.graph.editing import check_trainable
from samediff.graph.scope import current_scope
from samediff.graph.shapes import declared_shape
from samediff.graph.site import callers_site
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType, constant, to_array


class Leaves(Core):
    def placeholder(
        self,
        name: str,
        dtype: DTypeLike = "float32",
        shape: Sequence[int | str | None] | None = None,
    ) -> SDVariable:
        """An input. Each axis is a size, a name, or None or -1; without `shape`, any rank fits."""
        described = TensorType(as_dtype(dtype), None if shape is None else declared_shape(shape))
        return self._leaf(name, described, VariableType.PLACEHOLDER)

    def var(
        self,
        name: str | None = None,
        array: ArrayLike | None = None,
        *,
        shape: int | Sequence[int] | None = None,
        init: str | float | Initializer | None = None,
        dtype: DTypeLike | None = None,
    ) -> SDVariable:
        """A trainable array: a copy of `array`, or one of `shape` (float32 zeros by default).

        `init` is a scheme such as "xavier" or "relu", a number, or `f(rng, shape)`.
        """
        if not isinstance(name, str | None):
            raise ArgumentError("a variable's name comes first", "Write sd.var(name, array).")
        if (array is None) == (shape is None) or (array is not None and init is not None):
            raise ArgumentError(f"variable {name!r} needs an array, or else a shape and an init")
        if shape is not None:
            sizes = declared_shape(shape)
            if not all(isinstance(size, int) for size in sizes):
                raise ShapeError(f"variable {name!r} cannot have an open axis, as in {shape}")
            dtype = FLOAT32 if dtype is None else as_dtype(dtype)
            check_trainable(VariableType.VARIABLE, dtype, name)
            array = initial_values(0.0 if init is None else init, tuple(map(int, sizes)), self._rng)
            array = convert(array, dtype, f"the init of {name!r}")
        return self._stored(name, array, dtype, VariableType.VARIABLE)

    def constant(
        self, value: ArrayLike, name: str | None = None, *, dtype: DTypeLike | None = None
    ) -> SDVariable:
        """A copy of `value` that is not trained."""
        if isinstance(value, str):
            raise ArgumentError("a constant's value comes first", "Write sd.constant(array, name).")
        return self._stored(name, value, dtype, VariableType.CONSTANT)

    def _stored(
        self, name: str | None, value: Any, dtype: DTypeLike | None, role: VariableType
    ) -> SDVariable:
        array = to_array(value, None if dtype is None else as_dtype(dtype))
        with self.graph.reentered():
            if role is VariableType.CONSTANT and current_scope().is_private:
                return constant(array)  # A composite or a do_diff is being expanded.
        return self._leaf(name, TensorType(array.dtype, array.shape), role, array)

    def _leaf(
        self,
        name: str | None,
        described: TensorType,
        role: VariableType,
        value: Array | None = None,
    ) -> SDVariable:
        leaf = self.graph.add_leaf(name, described, role, value)
        self.graph.leaf_sites[leaf] = callers_site()
        return leaf
