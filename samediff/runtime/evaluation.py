"""One primitive computed by NumPy, with its results held to what inference promised."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.errors import DTypeError, SameDiffError, ShapeError
from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, Size, substitute
from samediff.graph.trees import map_tree
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable


def evaluate(
    op: DifferentialFunction, arrays: Sequence[Array], sizes: dict[Atom, int]
) -> list[Array]:
    """The outputs of `op`. The sizes that it reveals are added to `sizes`."""
    try:
        results = with_sizes(op, sizes).compute(*arrays)
        if not isinstance(results, list | tuple) or len(results) != len(op.outputs):
            raise ShapeError(f"compute must return a list of {len(op.outputs)} arrays")
        results = [np.asarray(result) for result in results]
        for i, axis, symbol in op.revealed_sizes():
            sizes[symbol] = (*results[i].shape, *[0] * (axis + 1))[axis]
        return [_as_inferred(result, y, sizes) for result, y in zip(results, op.outputs)]
    except SameDiffError as error:
        raise op.blame(error) from None
    except Exception as error:
        error.add_note(str(op.blame(SameDiffError("raised while computing this op"))))
        raise


def with_sizes(op: DifferentialFunction, sizes: dict[Atom, int]) -> DifferentialFunction:
    """`op` with numbers for the open sizes among its properties."""
    if not sizes or not op.__dict__:
        return op
    concrete = op.with_properties(
        map_tree(lambda x: substitute(x, sizes) if type(x) is Size else x, op.__dict__)
    )
    concrete.args, concrete.outputs = op.args, op.outputs
    concrete.source, concrete.backward = op.source, op.backward
    return concrete


def _as_inferred(result: Array, y: SDVariable, sizes: dict[Atom, int]) -> Array:
    shape = tuple([substitute(n, sizes) for n in y.sizes])
    if result.shape != shape:
        found, promised = format_shape(result.shape), format_shape(shape)
        raise ShapeError(f"compute gave shape {found}, but {promised} was inferred")
    if result.dtype == y.dtype:
        return result
    if not np.can_cast(result.dtype, y.dtype, "same_kind"):
        raise DTypeError(f"compute gave {result.dtype}, but {y.dtype} was inferred")
    return result.astype(y.dtype)


def read_only(array: Array) -> Array:
    if not array.flags.writeable:
        return array
    view = array.view()
    view.flags.writeable = False
    return view
