"""Fits the polynomials of the elementary functions, and writes their coefficients.py.

Run it from the repository's root: python tests/compiler/fit_coefficients.py
"""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp, mpf

OUTPUT = Path("samediff/compiler/llvm/elementary/coefficients.py")
HEADER = '''"""Written by tests/compiler/fit_coefficients.py. Change that, not this.

Keys are a float's width in bits. A polynomial P has its constant term first, and a constant is a
sum of ever smaller floats.
"""

Table = dict[int, tuple[float, ...]]

# fmt: off
'''
PRECISION = {32: 24, 64: 53}
TABLE_SIZE = 16
GRID_POINTS = 600
# A fifteenth of these is a short binary fraction, so the centres of erf's pieces are exact.
ERF_IS_ONE = {32: 15 * 17 / 64, 64: 15 * 51 / 128}
ERFC_IS_ZERO = {32: 10.125, 64: 27.25}

Function = Callable[[mpf], mpf]


def minimax(target: Function, weight: Function, low: mpf, high: mpf) -> Iterator[tuple[list, mpf]]:
    """The best polynomials of 2, 3, ... terms, each with its largest weighted error."""
    angles = [mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    samples = [(x, target(x), abs(weight(x))) for x in grid]
    return (remez(samples, terms) for terms in count(2))


def remez(samples: Sequence[tuple[mpf, mpf, mpf]], terms: int) -> tuple[list, mpf]:
    """Remez's exchange over samples of (x, target, weight)."""
    nodes = [int((i + 0.4) / (terms + 1) * len(samples)) for i in range(terms + 1)]
    while True:
        chosen = [samples[i] for i in nodes]
        rows = [
            [*(x**n for n in range(terms)), (-1) ** i / w] for i, (x, _, w) in enumerate(chosen)
        ]
        *fitted, level = mp.lu_solve(rows, [y for _, y, _ in chosen])
        errors = [w * (mp.polyval(fitted[::-1], x) - y) for x, y, w in samples]
        sizes = [abs(error) for error in errors]
        if max(sizes) < 1.001 * abs(level):
            return fitted, max(sizes)
        runs = groupby(range(len(samples)), key=[error > 0 for error in errors].__getitem__)
        nodes = [max(run, key=sizes.__getitem__) for _, run in runs]
        while len(nodes) > terms + 1:
            nodes.pop(0 if sizes[nodes[0]] < sizes[nodes[-1]] else -1)


class Fitter:
    """The tables for one width of float. A tolerance counts relative rounding errors."""

    def __init__(self, width: int) -> None:
        self.width, self.roundoff = width, mpf(2) ** -PRECISION[width]

    def rounded(self, x: mpf) -> float:
        return float(np.dtype(f"float{self.width}").type(float(x)))

    def split(self, x: mpf, parts: int = 2) -> list[float]:
        return [self.rounded(x), *self.split(x - self.rounded(x), parts - 1)] if parts else []

    def fit(
        self, target: Function, weight: Function, low: mpf, high: mpf, tolerance: float = 0.25
    ) -> list[float]:
        """The shortest polynomial whose weighted error is within the tolerance."""
        for fitted, error in minimax(target, weight, mpf(low), mpf(high)):
            if error < tolerance * self.roundoff:
                return [self.rounded(c) for c in fitted]

    def tail(
        self, f: Function, head: Function, n: int, reach: mpf, tolerance: float = 0.25
    ) -> list[float]:
        """P such that f(x) = head(x) + x**n * P(x) within `reach` of 0."""
        return self.fit(
            lambda x: (f(x) - head(x)) / x**n, lambda x: x**n / f(x), -reach, reach, tolerance
        )

    def tail_in_squares(
        self, f: Function, head: Function, n: int, reach: mpf, tolerance: float = 0.25
    ) -> list[float]:
        """P such that f(x) = head(x) + x**n * P(x**2) within `reach` of 0."""
        return self.fit(
            lambda z: (f(mp.sqrt(z)) - head(mp.sqrt(z))) / mp.sqrt(z) ** n,
            lambda z: mp.sqrt(z) ** n / f(mp.sqrt(z)),
            0,
            reach**2,
            tolerance,
        )

    def odd(self, f: Function, reach: mpf, tolerance: float = 0.25) -> list[float]:
        return self.tail_in_squares(f, lambda x: x, 3, reach, tolerance)

    def exponentials(self) -> Iterator[tuple[str, str, Any]]:
        ln2, half = mp.log(2), mpf(0.5)
        yield "LN2", "ln(2)", self.split(ln2)
        short = mp.floor(ln2 / self.roundoff / 2**11) * self.roundoff * 2**11
        about = "ln(2). The first part times any exponent is exact, and the second is positive."
        yield "SHORT_LN2", about, [float(short), self.rounded(ln2 - short)]
        yield "LOG2_E", "1 / ln(2)", self.split(1 / ln2)
        entries = [self.split(2 ** (mpf(i) / TABLE_SIZE)) for i in range(TABLE_SIZE)]
        yield "SIXTEENTHS", "2**(i / 16)", [high for high, _ in entries]
        yield "SIXTEENTHS_LOW", "What rounding took from those.", [low for _, low in entries]
        for name, reach in ("EXP2", half), ("EXP2_NARROW", half / TABLE_SIZE):
            about = f"2**r = 1 + r * ln(2) + r**2 * P(r) for |r| <= {reach}"
            yield name, about, self.tail(lambda r: 2**r, lambda r: 1 + r * ln2, 2, reach)
        about = "e**r = 1 + r + r**2 * P(r) for |r| <= ln(2) / 2"
        yield "EXPM1", about, self.tail(mp.expm1, lambda r: r, 2, ln2 / 2, 0.4)

    def logarithms(self) -> Iterator[tuple[str, str, Any]]:
        reach, linear = 3 - 2 * mp.sqrt(2), 2 / mp.log(2)
        about = "2 * arctanh(s) = 2 * s + s**3 * P(s**2) for |s| <= 3 - 2 * sqrt(2)"
        yield "LOG", about, [2 * c for c in self.odd(mp.atanh, reach)]
        yield "LOG2_LINEAR", "2 / ln(2)", self.split(linear)
        yield "LOG2_CUBIC", "2 / (3 * ln(2))", self.split(linear / 3)
        # A power multiplies this error by up to the largest exponent.
        tolerance = 0.25 / np.finfo(f"float{self.width}").maxexp
        tail = self.tail_in_squares(
            lambda s: linear * mp.atanh(s), lambda s: linear * (s + s**3 / 3), 5, reach, tolerance
        )
        about = "2 * arctanh(s) / ln(2) = LOG2_LINEAR * s + LOG2_CUBIC * s**3 + s**5 * P(s**2)"
        yield "LOG2_TAIL", about, tail

    def hyperbolics(self) -> Iterator[tuple[str, str, Any]]:
        reach = mp.log(2) / 2
        about = "tanh(r) = r + r**3 * P(r**2) for |r| <= ln(2) / 4"
        yield "TANH", about, self.odd(mp.tanh, reach / 2)
        about = "sinh(r) = r + r**3 * P(r**2) for |r| <= ln(2) / 2"
        yield "SINH", about, self.odd(mp.sinh, reach)
        about = "cosh(r) = 1 + r**2 * P(r**2) for |r| <= ln(2) / 2"
        yield "COSH", about, self.tail_in_squares(mp.cosh, lambda r: 1, 2, reach)

    def trigonometrics(self) -> Iterator[tuple[str, str, Any]]:
        # The quadrant of a large argument is found with a rounded 2 / pi.
        reach = mp.pi / 4 * (1.02 if self.width == 32 else 1.001)
        yield "HALF_PI", "pi / 2", self.split(mp.pi / 2, 3)
        about = "sin(r) = r + r**3 * P(r**2) for |r| up to just over pi / 4"
        yield "SIN", about, self.odd(mp.sin, reach)
        about = "cos(r) = 1 - r**2 / 2 + r**4 * P(r**2), likewise"
        yield "COS", about, self.tail_in_squares(mp.cos, lambda r: 1 - r**2 / 2, 4, reach)
        about = "arctan(t) = t + t**3 * P(t**2) for |t| <= 1"
        yield "ARCTAN", about, self.odd(mp.atan, 1, 0.4)
        about = "arcsin(t) = t + t**3 * P(t**2) for |t| <= 1/2"
        yield "ARCSIN", about, self.odd(mp.asin, 0.5)

    def error_functions(self) -> Iterator[tuple[str, str, Any]]:
        one, zero = mpf(ERF_IS_ONE[self.width]), mpf(ERFC_IS_ZERO[self.width])
        yield "ERF_IS_ONE", "From here on, erf rounds to 1.", float(one)
        yield "ERFC_IS_ZERO", "From here on, erfc rounds to 0.", float(zero)
        about = "erf(a) = a + a * P(a**2) for a <= 1"
        yield "ERF_NEAR", about, self.tail_in_squares(mp.erf, lambda a: a, 1, 1, 0.5)
        far = self.fit(
            lambda t: mp.log(mp.erfc(t + 1), 2),
            # The floor keeps the fit close enough, where erfc vanishes, for erf to reach 1.
            lambda t: mp.erfc(t + 1) * mp.log(2) + 4 * self.roundoff,
            0,
            one - 1,
        )
        yield "ERF_FAR", "log2(erfc(a)) = P(a - 1) for 1 <= a <= ERF_IS_ONE", far
        about = "erf(i * ERF_IS_ONE / 15 + r) = P_i(r). Row n holds every piece's term in r**n."
        yield "ERF_PIECES", about, self.erf_pieces(one / (TABLE_SIZE - 1))

        def excess(u: mpf) -> mpf:
            a = 3 * u / (1 - u)
            return mp.erfc(a) * mp.exp(a**2) * (1 + 2 * a) - 1

        top = zero / (zero + 3) - 0.5
        erfc = self.fit(lambda t: excess(t + 0.5) / (t + 0.5), lambda t: t + 0.5, -0.5, top)
        about = "erfc(a) * e**(a**2) * (1 + 2 * a) = 1 + u * P(u - 1/2), where u = a / (a + 3)"
        yield "ERFC", about, erfc

    def erf_pieces(self, spacing: mpf) -> list[list[float]]:
        reach = spacing / 2

        def around(centre: mpf) -> list[float]:
            return self.fit(
                lambda r: mp.erf(centre + r), lambda r: 1 / mp.erf(centre + r), -reach, reach, 0.5
            )

        first = [0.0, *self.fit(lambda r: mp.erf(r) / r, lambda r: 1, 0, reach)]
        pieces = [first, *(around(i * spacing) for i in range(1, TABLE_SIZE))]
        terms = max(map(len, pieces))
        return [[p[n] if n < len(p) else 0.0 for p in pieces] for n in range(terms)]

    def tables(self) -> Iterator[tuple[str, str, Any]]:
        """The name, the description and the numbers of each."""
        yield from self.exponentials()
        yield from self.logarithms()
        yield from self.hyperbolics()
        yield from self.trigonometrics()
        yield from self.error_functions()


def spelled(numbers: Any, width: int, indent: str) -> str:
    """A number, or a tuple of numbers or of tuples, with no more digits than the width needs."""
    if not isinstance(numbers, list):
        return str(np.dtype(f"float{width}").type(numbers))
    inner = indent + "    "
    items = [spelled(x, width, inner) for x in numbers]
    if isinstance(numbers[0], list):
        return "(\n" + "".join(f"{inner}{item},\n" for item in items) + f"{indent})"
    return "(" + f"\n{inner}".join(textwrap.wrap(", ".join(items), 86)) + ")"


def main() -> None:
    mp.dps = 80
    blocks = []
    for (name, about, single), (_, _, double) in zip(Fitter(32).tables(), Fitter(64).tables()):
        is_table = isinstance(single, list) and not isinstance(single[0], list)
        rows = (f"    {w}: {spelled(x, w, '    ')},\n" for w, x in ((32, single), (64, double)))
        blocks.append(f"# {about}\n{name}{': Table' * is_table} = {{\n{''.join(rows)}}}\n")
    OUTPUT.write_text("\n".join([HEADER, *blocks]))


if __name__ == "__main__":
    main()
