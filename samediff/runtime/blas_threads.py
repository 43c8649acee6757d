"""Keeps BLAS to one thread for matrices that gain little from more.

Its threads wait for each other by spinning, hundreds of times in one decomposition. If one of them
has lost its core to another process, each wait takes milliseconds.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.ops.primitives.base import LibraryCall

# BLAS shares no work on fewer elements, so there is no need to spend time on telling it.
_FEWEST_ELEMENTS = 32 * 32


def needs_one_thread(op: DifferentialFunction, arrays: Sequence[Array]) -> bool:
    if not isinstance(op, LibraryCall) or max([x.size for x in arrays]) < _FEWEST_ELEMENTS:
        return False
    return max([math.prod(x.shape[-2:]) for x in arrays]) < op.threaded_from


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Like threadpoolctl's `limit`, which takes several times as long."""
    former = [(library, library.num_threads) for library in _blas_libraries()]
    try:
        for library, _ in former:
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in former:
            library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (it may bring a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
