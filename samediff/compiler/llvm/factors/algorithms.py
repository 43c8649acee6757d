"""Cholesky, its gradient, and LU.

The factorizations halve their matrix again and again, so that most products are large. As a loop:
once `done` rows are finished, the last w of them update the next w, where w is the largest power
of two that divides `done`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from samediff.compiler.llvm.addressing import lanes_below
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.factors.squares import ALIGNMENT, Squares
from samediff.compiler.llvm.library.records import get, put
from samediff.compiler.llvm.operations import OPERATIONS
from samediff.compiler.llvm.values import Value

# LU eliminates this many columns one by one.
_PANEL = 8
# The rows at a time of a product of which only one triangle is needed.
_STRIP = 8


def cholesky(squares: Squares, u: Value) -> None:
    """The upper triangle becomes the upper factor, and the lower one zeros."""
    b, n, at = squares.builder, squares.n, squares.at
    with b.loop(0, n) as row:
        pivot, done = squares.load(at(u, row, row)), row + 1
        b.store(at(u, row, row), b.intrinsic("sqrt", OPERATIONS["maximum"](pivot, pivot.like(0))))
        squares.divide(at(u, row, done), at(u, row, row), n - done)
        squares.clear(at(u, row, 0), row)
        width = _half_width(done)
        with _strips(squares, done, _least(done + width, n)) as (first, last):
            start = first & -ALIGNMENT
            blocks = at(u, first, start), at(u, done - width, first), at(u, done - width, start)
            sizes = last - first, squares.end - start, width
            squares.subtract_product(blocks, sizes, transposed=True)


def symmetric_substitution(squares: Squares, u: Value, s: Value) -> None:
    """`s` becomes the symmetric matrix for which u @ s has the upper triangle that `s` had.

    It is back substitution, in which each finished row is a finished column too.
    """
    b, n, at = squares.builder, squares.n, squares.at
    with _strips(squares, b.integer(0), n, backward=True) as (top, bottom):

        def subtract(rows: tuple[Value, Value], start: Value, columns: Value, stop: Value) -> None:
            """The terms from the rows after these, up to `stop`."""
            first, last = rows
            blocks = at(s, first, start), at(u, first, last), at(s, last, start)
            squares.subtract_product(blocks, (last - first, columns, stop - last))

        def finish(row: Value, start: Value, stop: Value) -> None:
            subtract((row, row + 1), start, stop - start, bottom)
            squares.divide(at(s, row, start), at(u, row, row), stop - start)
            with b.loop(start, stop) as column:
                b.store(at(s, column, row), squares.load(at(s, row, column)))

        subtract((top, bottom), bottom, squares.end - bottom, n)
        with _backward(b, top, bottom) as row:
            finish(row, bottom, n)
        subtract((top, bottom), top, bottom - top, n)
        with _backward(b, top, bottom) as row:
            finish(row, row + 1, bottom)
            finish(row, row, row + 1)


def lu(squares: Squares, a: Value, order: Value, parity: Value) -> None:
    b, n, at = squares.builder, squares.n, squares.at
    b.store(parity, b.constant(1, squares.dtype))
    with b.loop(0, n) as row:
        put(order, row, row)
    with b.loop(0, n, _PANEL) as panel:
        done = _least(panel + _PANEL, n)
        with b.loop(panel, done) as column:
            best = _pivot_row(squares, a, column)
            with b.when(best != column):
                _exchange_rows(squares, a, best, column)
                numbers = get(order, best), get(order, column)
                put(order, column, numbers[0])
                put(order, best, numbers[1])
                b.store(parity, -squares.load(parity))
            _eliminate(squares, a, column, panel)
        # The next columns are solved for in the finished rows, and then updated below them.
        width = (done < n).select(_half_width(done), 0)
        with b.loop(1, width + 1) as solved:
            first, depth = done - width + solved, _half_width(solved)
            rows = (solved < width).select(depth, n - done)
            blocks = at(a, first, done), at(a, first, first - depth), at(a, first - depth, done)
            columns = _least(width, squares.end - done)
            squares.subtract_product(blocks, (rows, columns, depth))


def _pivot_row(squares: Squares, a: Value, column: Value) -> Value:
    """The first of the largest elements from the diagonal down, or a NaN."""
    b = squares.builder
    best, largest = b.variable(column), b.variable(b.constant(0, squares.dtype))
    with b.loop(column, squares.n) as row:
        size = abs(squares.load(squares.at(a, row, column)))
        with b.when(~(size <= largest.get()), rare=True), b.when(largest.get() >= 0):
            best.set(row)
            largest.set(size)
    return best.get()


def _exchange_rows(squares: Squares, a: Value, first: Value, second: Value) -> None:
    b = squares.builder
    with b.loop(0, squares.n, _PANEL) as column:
        places = [squares.at(a, row, column) for row in (first, second)]
        for place, value in zip(places[::-1], [b.load(p, squares.dtype, _PANEL) for p in places]):
            b.store(place, value)


def _eliminate(squares: Squares, a: Value, column: Value, panel: Value) -> None:
    """Below the pivot, the column becomes the factors, and the panel loses its row's multiples."""
    b, dtype, at = squares.builder, squares.dtype, squares.at
    pivot = squares.load(at(a, column, column))
    is_finished = lanes_below(column + 1 - panel, _PANEL)
    pivot_row = is_finished.select(0, b.load(at(a, column, panel), dtype, _PANEL))
    with b.loop(column + 1, squares.n) as row:
        # Below a zero pivot there are only zeros.
        factor = squares.load(at(a, row, column)) / (pivot == 0).select(1, pivot)
        place = at(a, row, panel)
        b.store(place, (-factor).fma(pivot_row, b.load(place, dtype, _PANEL)))
        b.store(at(a, row, column), factor)


def _half_width(done: Value) -> Value:
    return done & -done


def _least(a: Value, b: Value) -> Value:
    return a.builder.intrinsic("smin", a, b)


@contextmanager
def _strips(
    squares: Squares, start: Value, stop: Value, backward: bool = False
) -> Iterator[tuple[Value, Value]]:
    """Larger matrices have taller strips, since each strip reads what is no longer in cache."""
    b, height = squares.builder, (squares.n / 128 + 1) * _STRIP
    count = (stop - start + height - 1) / height
    with _backward(b, b.integer(0), count) if backward else b.loop(0, count) as strip:
        yield start + strip * height, _least(start + (strip + 1) * height, stop)


@contextmanager
def _backward(builder: Builder, start: Value, stop: Value) -> Iterator[Value]:
    with builder.loop(start, stop) as i:
        yield start + stop - 1 - i
