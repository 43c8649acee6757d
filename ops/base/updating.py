"""`x.at[index]`, which stands in for assignment."""

from typing import Any

import numpy as np

from samediff.errors import DTypeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, DataType, is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import getitem, index_entries, index_operands, positions
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import Gather, Scatter
from samediff.ops.primitives.movement import broadcast, reshaped


def storable_in(dtype: DataType, value: SDVariable) -> SDVariable:
    if is_complex(value.dtype) and not is_complex(dtype):
        raise DTypeError(f"{dtype} cannot hold a complex value")
    return as_type(value, dtype)


@composite
def update(x: SDVariable, index: tuple[Any, ...], value: SDVariable, mode: str) -> SDVariable:
    """`x` with `value` set, added, or combined by maximum or minimum at `x[index]`."""
    value = storable_in(x.dtype, value)
    if (
        len(index) == 1
        and isinstance(index[0], SDVariable)
        and index[0].dtype == BOOL
        and not value.ndim
    ):
        index_entries(x, index)
        mask = reshaped(index[0], index[0].sizes + (1,) * (x.ndim - index[0].ndim))
        return where(mask, value if mode == "set" else getattr(np, mode)(x, value), x)
    if not x.ndim:
        return reshaped(update(x[None], (0, *index), value, mode), ())
    # Indexing the positions themselves says where each value goes. Trailing full slices need none.
    entries = index_entries(x, index)
    whole = 0
    while whole < x.ndim - 1 and entries[-1 - whole] is not None and _is_whole(entries[-1 - whole]):
        whole += 1
    whole *= not any(entry is ... for entry in index[:-1])
    leading = x.sizes[: x.ndim - whole]
    short = tuple(entries[: len(entries) - whole]) if whole else index
    places = [
        getitem(broadcast(positions(leading, i), leading), short) for i in range(len(leading))
    ]
    shape = places[0].sizes + x.sizes[len(leading) :]
    extra = max(value.ndim - len(shape), 0)
    value = reshaped(value, value.sizes[extra:]) if value.sizes[:extra] == (1,) * extra else value
    if mode in ("maximum", "minimum") and not any(map(_may_repeat, index)):
        # This gradient needs only what was overwritten, so a loop need not keep each whole `x`.
        value, mode = getattr(np, mode)(Gather()(x, *places), broadcast(value, shape)), "set"
    return Scatter(mode=mode).apply(x, broadcast(value, shape), *places)[0]  # type: ignore[arg-type]


def _may_repeat(entry: Any) -> bool:
    return isinstance(entry, SDVariable) and entry.dtype != BOOL and entry.size != 1


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and entry.start is entry.stop is entry.step is None


class At:
    """`x.at[index]`, whose methods give a changed copy of `x`."""

    def __init__(self, x: SDVariable, index: tuple[Any, ...] = ()) -> None:
        self._x, self._index = x, index

    def __getitem__(self, index: Any) -> At:
        return At(self._x, index_operands(self._x, index))

    def set(self, value: Any, *, name: str | None = None) -> SDVariable:
        """Of several values for one place, the last stays."""
        return update(self._x, self._index, value, "set", name=name)

    def add(self, value: Any, *, name: str | None = None) -> SDVariable:
        """Several values for one place all count."""
        return update(self._x, self._index, value, "add", name=name)

    def max(self, value: Any, *, name: str | None = None) -> SDVariable:
        return update(self._x, self._index, value, "maximum", name=name)

    def min(self, value: Any, *, name: str | None = None) -> SDVariable:
        return update(self._x, self._index, value, "minimum", name=name)
