"""One primitive computed by NumPy, with its results held to what inference promised."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, map_sizes, substitute
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable
from samediff.runtime.blas_threads import needs_one_thread, one_blas_thread


def evaluate(
    op: DifferentialFunction, arrays: Sequence[Array], sizes: dict[Atom, int]
) -> list[Array]:
    """The outputs of `op`. The sizes that it reveals are added to `sizes`."""
    results = computed(op, arrays, sizes)
    try:
        if len(results) != len(op.outputs):
            raise ShapeError(
                f"compute gave {len(results)} arrays, but {len(op.outputs)} were inferred",
                "calculate_output_data_types says how many outputs there are.",
            )
        results = list(map(np.asarray, results))
        if all(map(_is_as_inferred, results, op.outputs)):
            return list(results)
        for i, axis, symbol in op.revealed_sizes():
            sizes[symbol] = (*results[i].shape, *[0] * (axis + 1))[axis]
        return [_as_inferred(result, y, sizes) for result, y in zip(results, op.outputs)]
    except Exception as error:
        op.blame(error)
        raise


def computed(
    op: DifferentialFunction, arrays: Sequence[Array], sizes: dict[Atom, int]
) -> Sequence[Any]:
    """What `compute` gives, not yet checked."""
    try:
        compute = with_sizes(op, sizes).compute
        if needs_one_thread(op, arrays):
            with one_blas_thread():
                results = compute(*arrays)
        else:
            results = compute(*arrays)
    except Exception as error:
        op.blame(error)
        raise
    return results if isinstance(results, (list, tuple)) else [results]


def with_sizes(op: DifferentialFunction, sizes: dict[Atom, int]) -> DifferentialFunction:
    """`op` with numbers for the open sizes among its properties."""
    if not sizes or not op.__dict__:
        return op
    concrete = op.with_properties(
        {k: map_sizes(lambda n: substitute(n, sizes), v) for k, v in op.__dict__.items()}
    )
    concrete.args, concrete.outputs = op.args, op.outputs
    concrete.source, concrete.backward = op.source, op.backward
    return concrete


def _is_as_inferred(result: Array, y: SDVariable) -> bool:
    return result.shape == y.type.sizes and result.dtype == y.type.dtype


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
