"""Symbolic sizes: polynomials with integer coefficients, kept in one normal form.

Equal polynomials compare equal, and one with no unknowns is a plain `int`. The compiler uses the
same algebra for loop indices.

>>> n = Symbol("n").size
>>> min_size(n, 1) + positive(n - 1), 6 * n // 2
(n, 3*n)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from samediff.errors import ShapeError, UnsupportedError
from samediff.graph.trees import leaves, map_tree

if TYPE_CHECKING:
    from samediff.graph.variable import SDVariable

NOMINAL_SIZE = 256

_serials = count(1)
_by_serial = attrgetter("serial")


class Atom:
    """A factor that the algebra does not look into. Atoms compare by identity."""

    operands: tuple[Dim, ...] = ()
    never_negative = True
    # What it is taken to be when costs are compared.
    typical = NOMINAL_SIZE

    def __init__(self) -> None:
        self.serial = next(_serials)

    @property
    def size(self) -> Size:
        """This atom as a polynomial."""
        return Size({(self,): 1})

    def rebuilt(self, *operands: Dim) -> Dim:
        """The same function of other operands."""
        return self.size

    def format(self, name_of: Callable[[Atom], str]) -> str:
        return name_of(self)


class Symbol(Atom):
    """An unknown size. `source` is the variable that reveals it, if it depends on data."""

    def __init__(
        self, name: str | None = None, source: SDVariable | None = None, typical: int = NOMINAL_SIZE
    ) -> None:
        super().__init__()
        self.name, self.source, self.typical = name, source, typical

    def __repr__(self) -> str:
        return self.name or f"?{self.serial}"


class Positive(Atom):
    """max(x, 0)"""

    def rebuilt(self, *operands: Dim) -> Dim:
        return positive(*operands)

    def format(self, name_of: Callable[[Atom], str]) -> str:
        return f"max({format_size(self.operands[0], name_of)}, 0)"


class Quotient(Atom):
    """floor(x / y) for a positive y, and 0 for y = 0."""

    def rebuilt(self, *operands: Dim) -> Dim:
        return floor_divide(*operands)

    def format(self, name_of: Callable[[Atom], str]) -> str:
        return "({})//({})".format(*(format_size(x, name_of) for x in self.operands))


class Common(Atom):
    """The size that open axes broadcast to. It goes by the name of the first, which may be 1."""

    def rebuilt(self, *operands: Dim) -> Dim:
        return self.size if operands == self.operands else reduce(broadcast_size, operands)

    def format(self, name_of: Callable[[Atom], str]) -> str:
        return format_size(self.operands[0], name_of)


type Monomial = tuple[Atom, ...]


class Size:
    """A size that is known only at run time. It has no order: code cannot branch on it."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash: int | None = None

    @property
    def atom(self) -> Atom | None:
        """The atom that this size consists of, if it is nothing more."""
        if len(self.terms) != 1:
            return None
        ((monomial, factor),) = self.terms.items()
        return monomial[0] if factor == 1 and len(monomial) == 1 else None

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return self._beyond_the_algebra(other)
        terms = dict(self.terms)
        for monomial, factor in terms_of(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return from_terms(terms)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return self._beyond_the_algebra(other)
        terms: dict[Monomial, int] = {}
        for right, b in terms_of(other).items():
            for left, a in self.terms.items():
                monomial = tuple(sorted(left + right, key=_by_serial)) if right else left
                terms[monomial] = terms.get(monomial, 0) + a * b
        return from_terms(terms)

    def _beyond_the_algebra(self, other: Any) -> Any:
        """A variable answers for itself. With a plain number there is no graph to record in."""
        if not isinstance(other, int | float | complex | Size):
            return NotImplemented
        raise UnsupportedError(
            f"the size {self} is known only at run time, so it has only + - * // % with integers",
            "sd.size_at(x, axis) and sd.size(x) give a size as a variable.",
        )

    __radd__ = __add__
    __rmul__ = __mul__
    __truediv__ = __rtruediv__ = __lt__ = __le__ = __gt__ = __ge__ = _beyond_the_algebra

    def __pow__(self, other: int) -> Dim:
        if isinstance(other, int) and other >= 0:
            return product([self] * other)
        return self._beyond_the_algebra(other)  # type: ignore[no-any-return]

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * floor_divide(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * floor_divide(other, self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __index__(self) -> int:
        raise ShapeError(
            f"a declared size is needed here, but {self} is known only at run time",
            "sd.zeros, sd.range and sd.scan take open sizes. Or declare the size of that axis.",
        )

    def __repr__(self) -> str:
        return format_size(self, repr)


type Dim = int | Size
type Shape = tuple[Dim, ...]

_interned: WeakValueDictionary[Any, Atom] = WeakValueDictionary()


def named_size(name: str) -> Size:
    """The size that all axes called `name` share."""
    return _interned.setdefault(name, Symbol(name)).size


def _compound(kind: type[Atom], *operands: Dim, never_negative: bool = True) -> Size:
    atom = kind()
    atom.operands, atom.never_negative = operands, never_negative
    return _interned.setdefault((kind, operands), atom).size


def terms_of(size: Dim) -> dict[Monomial, int]:
    return size.terms if isinstance(size, Size) else {(): size}


def from_terms(terms: dict[Monomial, int]) -> Dim:
    if 0 in terms.values():
        terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if len(terms) == (() in terms):
        return terms.get((), 0)
    return Size(terms)


def _ordered_terms(size: Dim) -> list[tuple[Monomial, int]]:
    """Highest degree first, then oldest atoms first."""
    return sorted(terms_of(size).items(), key=lambda t: (-len(t[0]), [a.serial for a in t[0]]))


def never_negative(size: Dim) -> bool:
    """Whether the form of `size` proves that it is at least 0."""
    terms = terms_of(size).items()
    return all(factor >= 0 and all(a.never_negative for a in atoms) for atoms, factor in terms)


def positive(size: Dim) -> Dim:
    """max(size, 0)"""
    if never_negative(size):
        return size
    if never_negative(-size):
        return 0
    # Of x and -x only one is ever wrapped, so that their maxima can cancel.
    if _ordered_terms(size)[0][1] < 0:
        return size + _compound(Positive, -size)
    return _compound(Positive, size)


def max_size(a: Dim, b: Dim) -> Dim:
    return b + positive(a - b)


def min_size(a: Dim, b: Dim) -> Dim:
    return a - positive(a - b)


def broadcast_size(a: Dim, b: Dim) -> Dim:
    """`b` if `a` is 1, and otherwise `a`."""
    if a == b or b == 1:
        return a
    is_one = positive(2 - a) - 2 * positive(1 - a)
    return a + is_one * (b - a)


def common_size(first: Dim, *others: Dim) -> Size:
    return _compound(Common, first, *others)


def product(sizes: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total = total * size
    return total


def ceil_divide(size: Dim, divisor: Dim) -> Dim:
    return floor_divide(size + divisor - 1, divisor)


def floor_divide(size: Dim, divisor: Dim) -> Dim:
    """floor(size / divisor) for a positive divisor, with the exactly divisible terms taken out."""
    if size == 0 or divisor == 0:
        return 0
    if isinstance(size, int) and isinstance(divisor, int):
        return size // divisor
    if isinstance(divisor, int) and divisor < 0:
        return floor_divide(-size, -divisor)
    if size == divisor:
        return 1
    whole: dict[Monomial, int] = {}
    if len(terms_of(divisor)) == 1:
        ((atoms, scale),) = terms_of(divisor).items()
        for monomial, factor in terms_of(size).items():
            if factor % scale == 0 and all(monomial.count(a) >= atoms.count(a) for a in atoms):
                remaining = list(monomial)
                for atom in atoms:
                    remaining.remove(atom)
                whole[tuple(remaining)] = factor // scale
    if not whole:
        return _compound(Quotient, size, divisor, never_negative=never_negative(size))
    exact = from_terms(whole)
    return exact + floor_divide(size - exact * divisor, divisor)


def unknowns(size: Dim) -> Iterator[Atom]:
    """The innermost atoms of `size`, perhaps with repeats."""
    if isinstance(size, Size):
        for monomial in size.terms:
            for atom in monomial:
                if not atom.operands:
                    yield atom
                for operand in atom.operands:
                    yield from unknowns(operand)


def sources(size: Dim) -> list[SDVariable]:
    """The variables that must be computed before `size` is known."""
    return [a.source for a in unknowns(size) if isinstance(a, Symbol) and a.source is not None]


def substitute(size: Dim, values: Mapping[Any, Dim]) -> Dim:
    """`size` with the atoms in `values` replaced."""
    return rewrite_size(size, lambda atom: values.get(atom, atom.size))


def rewrite_size(size: Dim, value_of: Callable[[Atom], Dim]) -> Dim:
    """`size` with each innermost atom replaced by `value_of(atom)`."""
    if not isinstance(size, Size):
        return size
    total: Dim = 0
    for monomial, factor in size.terms.items():
        term: Dim = factor
        for atom in monomial:
            if atom.operands:
                term = term * atom.rebuilt(*(rewrite_size(x, value_of) for x in atom.operands))
            else:
                term = term * value_of(atom)
        total = total + term
    return total


def nominal(size: Dim) -> int:
    """A typical value, for comparing costs."""
    return size if isinstance(size, int) else int(rewrite_size(size, attrgetter("typical")))


def map_sizes(function: Callable[[Size], Dim], tree: Any) -> Any:
    """`tree` with `function` applied to its open sizes; the same object if it has none."""
    if not any(type(leaf) is Size for leaf in leaves(tree)):
        return tree
    return map_tree(lambda leaf: function(leaf) if type(leaf) is Size else leaf, tree)


def format_size(size: Dim, name_of: Callable[[Atom], str]) -> str:
    parts = []
    for monomial, factor in _ordered_terms(size):
        factors = [atom.format(name_of) for atom in monomial]
        if abs(factor) != 1 or not factors:
            factors.insert(0, str(abs(factor)))
        parts.append(("-" if factor < 0 else "+") + "*".join(factors))
    return "".join(parts).removeprefix("+")
