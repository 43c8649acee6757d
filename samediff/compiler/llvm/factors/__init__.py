"""Factorizations of real matrices, in place. Nearly all of their work is a product of blocks."""

from collections.abc import Callable
from typing import Any

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.factors.algorithms import cholesky, lu, symmetric_substitution
from samediff.compiler.llvm.factors.squares import Squares
from samediff.compiler.llvm.kernel import timed
from samediff.compiler.llvm.places import Places
from samediff.compiler.llvm.values import POINTER
from samediff.compiler.steps import Factorization
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import product
from samediff.ops.linalg.lapack import CholeskyFactor, LuFactors, SymmetricSubstitution

_ALGORITHMS: dict[type, Callable[..., Any]] = {
    CholeskyFactor: cholesky,
    LuFactors: lu,
    SymmetricSubstitution: symmetric_substitution,
}


def factorize(places: Places, step: Factorization) -> None:
    """Call a function of the matrices' order, the thread pool and the buffers of each matrix."""
    outer, matrices = places.builder, step.results[0]
    *batch, n, _ = matrices.shape
    buffers = [*step.arguments, *step.results]
    builder = Builder(outer.module, [INT64, *[POINTER] * (1 + len(buffers))])
    order, pool, *addresses = builder.parameters
    threads = places.layout.program.threads
    squares = Squares(matrices.dtype, n, order, pool, threads)
    squares.clear_padding(addresses[len(step.arguments)])
    _ALGORITHMS[type(step.op)](squares, *addresses)
    name = outer.module.define(builder)
    with timed(outer, step.clock), outer.loop(0, places.size(product(batch))) as i:
        lengths = (places.size(product(buffer.shape[len(batch) :])) for buffer in buffers)
        each = [places.address(b).offset(i * m, b.dtype.itemsize) for b, m in zip(buffers, lengths)]
        outer.call(name, None, places.size(n), places.pool(), *each)
