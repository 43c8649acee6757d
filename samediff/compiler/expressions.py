"""Buffers, and the scalar expressions that stages compute from them.

Indices are the polynomials of `samediff.graph.sizes`, over loop axes and run-time sizes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from samediff.graph.dtypes import BOOL, INT64, DataType
from samediff.graph.sizes import (
    Atom,
    Dim,
    Shape,
    Size,
    Symbol,
    ceil_divide,
    from_terms,
    product,
    rewrite_size,
    terms_of,
    unknowns,
)
from samediff.ops.primitives.weights import weight_of

# With which sign each operand of a sum counts.
SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}


class TaskCount(Symbol):
    """The number of threads that share a region, which is far smaller than other sizes."""

    def __init__(self) -> None:
        super().__init__("tasks", typical=2)


def substitute_tasks(size: Dim, count: int | None = None) -> Dim:
    """`size` with this number of threads; by default a typical one, for comparing costs."""
    return rewrite_size(size, lambda a: count or a.typical if isinstance(a, TaskCount) else a.size)


class Axis(Atom):
    """A loop variable that runs from 0 to `extent`."""

    def __init__(self, extent: Dim) -> None:
        super().__init__()
        self.extent = extent

    def __repr__(self) -> str:
        return f"i{self.serial}"


def loop_over(shape: Sequence[Dim]) -> tuple[tuple[Axis, ...], Shape]:
    """New axes for the sizes other than 1, and the index that they make."""
    axes = [None if size == 1 else Axis(size) for size in shape]
    return tuple(filter(None, axes)), tuple(axis.size if axis else 0 for axis in axes)


class Lookup(Atom):
    """An index that is computed from data."""

    def __init__(self, value: Expr) -> None:
        super().__init__()
        self.value = value

    def __repr__(self) -> str:
        return f"({self.value})"


def axes_in(sizes: Iterable[Dim]) -> frozenset[Axis]:
    found: set[Axis] = set()
    for size in sizes:
        for atom in unknowns(size):
            if isinstance(atom, Axis):
                found.add(atom)
            elif isinstance(atom, Lookup):
                found |= atom.value.axes
    return frozenset(found)


def slope(size: Dim, axis: Axis) -> Dim | None:
    """How much `size` grows with each step along `axis`; None if it does not grow evenly."""
    terms = {}
    for monomial, factor in terms_of(size).items():
        rest = tuple(atom for atom in monomial if atom is not axis)
        if len(rest) < len(monomial) - 1:
            return None
        for atom in rest:
            if (atom.operands or isinstance(atom, Lookup)) and axis in axes_in([atom.size]):
                return None
            if isinstance(atom, Axis) and len(rest) < len(monomial):
                return None
        if len(rest) < len(monomial):
            terms[rest] = factor
    return from_terms(terms)


class Storage(Enum):
    TEMPORARY = auto()
    INPUT = auto()
    STORED = auto()
    CONSTANT = auto()
    # Made from constants in the first call, and kept.
    PREPARED = auto()
    OUTPUT = auto()
    # The stack of a loop whose number of steps is not known in advance.
    GROWING = auto()
    # Each task of a region has its own.
    PRIVATE = auto()


@dataclass(eq=False)
class Buffer:
    """Memory for one array. The last four fields are its layout, which scheduling may choose."""

    dtype: DataType
    shape: Shape
    storage: Storage = Storage.TEMPORARY
    # Whether something outside the stages relies on its being whole and in C order.
    pinned: bool = False
    # The buffer whose memory this is another view of, from element `origin` on.
    base: Buffer | None = None
    origin: Dim = 0
    # The axes from outermost to innermost.
    order: tuple[int, ...] = ()
    # Cuts the innermost axis into panels of this width, each stored whole before the next.
    panel: int | None = None
    # Set if it holds only each task's current rows.
    window: Window | None = None
    # Unused bytes after each index of the first axis.
    gap: int = 0

    def __post_init__(self) -> None:
        self.order = self.order or tuple(range(len(self.shape)))
        self.pinned |= self.storage is not Storage.TEMPORARY

    @property
    def memory(self) -> Buffer:
        return self.base.memory if self.base else self

    @property
    def extents(self) -> Shape:
        """The part of the shape that it holds at one time."""
        window = self.window
        if window is None:
            return self.shape
        return tuple(window.rows if i == window.axis else n for i, n in enumerate(self.shape))

    @property
    def strides(self) -> list[Dim]:
        """In elements, and within a panel."""
        extents = list(self.extents)
        if self.panel:
            extents[self.order[-1]] = self.panel
        strides: list[Dim] = [1] * len(extents)
        for outer, inner in zip(self.order[-2::-1], self.order[::-1]):
            strides[outer] = strides[inner] * extents[inner]
        if self.gap:
            strides[0] += self.gap // self.dtype.itemsize
        return strides

    @property
    def panel_length(self) -> Dim:
        return product(self.extents[axis] for axis in self.order[:-1]) * (self.panel or 1)

    @property
    def nbytes(self) -> Dim:
        length = product(self.extents)
        if self.panel:
            length = ceil_divide(self.extents[self.order[-1]], self.panel) * self.panel_length
        return length * self.dtype.itemsize + (self.gap and self.gap * self.shape[0])

    def at(self, index: Sequence[Dim]) -> Load:
        return Load(self.dtype, self, tuple(index))

    def offset(self, index: Sequence[Dim]) -> Dim:
        """The position of an element, counted in elements."""
        index = list(index)
        total = self.origin
        if self.window:
            index[self.window.axis] -= self.window.first
        if self.panel:
            total += index[self.order[-1]] // self.panel * (self.panel_length - self.panel)
        return sum((i * stride for i, stride in zip(index, self.strides)), total)


@dataclass(frozen=True)
class Window:
    """The rows of a buffer that one task of a parallel region is working on."""

    axis: int
    first: Dim
    rows: Dim


@dataclass(eq=False)
class Expr:
    """A scalar that depends on loop axes. Expressions share parts, and compare by identity."""

    dtype: DataType

    @property
    def sizes(self) -> Sequence[Dim]:
        return ()

    @property
    def operands(self) -> Sequence[Expr]:
        return ()

    @property
    def weight(self) -> int:
        """What it costs beside its parts, in vector instructions."""
        return 1

    def rebuilt(self, operands: Sequence[Expr], sizes: Sequence[Dim]) -> Expr:
        return self

    @cached_property
    def parts(self) -> list[Expr]:
        """The operands, and the expressions that its indices look up."""
        atoms = (atom for size in self.sizes if isinstance(size, Size) for atom in unknowns(size))
        return [*self.operands, *(atom.value for atom in atoms if isinstance(atom, Lookup))]

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return axes_in(self.sizes).union(*(x.axes for x in self.operands))


@dataclass(eq=False)
class Constant(Expr):
    value: Any

    @property
    def weight(self) -> int:
        return 0

    def __repr__(self) -> str:
        return str(self.value)


@dataclass(eq=False)
class Position(Expr):
    """The value of an index, or for a bool, whether the index is negative."""

    index: Dim

    @property
    def sizes(self) -> Sequence[Dim]:
        return (self.index,)

    def rebuilt(self, operands: Sequence[Expr], sizes: Sequence[Dim]) -> Expr:
        return Position(self.dtype, sizes[0])

    def __repr__(self) -> str:
        return f"({self.index} < 0)" if self.dtype == BOOL else str(self.index)


@dataclass(eq=False)
class Load(Expr):
    """An element of a buffer; 0, with no access, where `guard` is false."""

    buffer: Buffer
    index: Shape
    guard: Expr | None = None

    @property
    def sizes(self) -> Sequence[Dim]:
        return self.index

    @property
    def operands(self) -> Sequence[Expr]:
        return () if self.guard is None else (self.guard,)

    def rebuilt(self, operands: Sequence[Expr], sizes: Sequence[Dim]) -> Expr:
        return Load(self.dtype, self.buffer, tuple(sizes), *operands)

    @cached_property
    def offset(self) -> Dim:
        """Ask for it only once the buffer's layout is final."""
        return self.buffer.offset(self.index)

    def stride_along(self, axis: Axis) -> Dim | None:
        """How far it moves with each step along `axis`; None if it jumps about."""
        rates = self._rates.get(axis, [])
        if rates is None:
            return None
        strides = self.buffer.strides if rates else []
        return sum((rate * strides[i] for i, rate in rates), 0)

    @cached_property
    def _rates(self) -> dict[Axis, list[tuple[int, Dim]] | None]:
        """For each axis: the positions of the index that it moves, and by how much."""
        found: dict[Axis, list[tuple[int, Dim]] | None] = {}
        for i, index in enumerate(self.index):
            for axis in axes_in([index]):
                rate, so_far = slope(index, axis), found.get(axis, [])
                found[axis] = None if rate is None or so_far is None else [*so_far, (i, rate)]
        return found

    @property
    def is_constant(self) -> bool:
        """Whether it reads the same values in every call."""
        sizes = (*self.index, *(axis.extent for axis in self.axes))
        is_static = all(isinstance(atom, Axis) for size in sizes for atom in unknowns(size))
        return is_static and self.buffer.memory.storage is Storage.CONSTANT

    def __repr__(self) -> str:
        return f"b{id(self.buffer):x}{list(self.index)}" + (
            f" if {self.guard}" if self.guard else ""
        )


@dataclass(eq=False)
class Apply(Expr):
    """An elementwise primitive, by its op_name, or "fma"."""

    op: str
    arguments: Sequence[Expr] = field(default_factory=tuple)

    @property
    def operands(self) -> Sequence[Expr]:
        return self.arguments

    @property
    def weight(self) -> int:
        return weight_of(self.op)

    def rebuilt(self, operands: Sequence[Expr], sizes: Sequence[Dim]) -> Expr:
        return Apply(self.dtype, self.op, operands)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.arguments))})"


@dataclass(eq=False)
class Previous(Expr):
    """What a stage has computed so far: one step earlier if it runs (0 at the start), or in all."""

    everywhere: Sequence[Dim]

    @property
    def sizes(self) -> Sequence[Dim]:
        return self.everywhere

    def __repr__(self) -> str:
        return "previous"


def as_index(value: Expr) -> Dim:
    if isinstance(value, Constant):
        return int(value.value)
    return value.index if isinstance(value, Position) else Lookup(value).size


def position(index: Dim) -> Expr:
    return Constant(INT64, index) if isinstance(index, int) else Position(INT64, index)


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each distinct part of the expressions, once."""
    seen: set[Expr] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            pending.extend(node.parts)


def signed_terms(
    node: Expr, can_open: Callable[[Expr], bool] = lambda _: True, sign: int = 1
) -> list[tuple[int, Expr]]:
    """What `node` adds and subtracts. An inner sum counts as one term unless `can_open`."""
    if not isinstance(node, Apply) or node.op not in SIGNS:
        return [(sign, node)]
    operands = [(sign * own, x) for own, x in zip(SIGNS[node.op], node.operands)]
    return [
        t for s, x in operands for t in (signed_terms(x, can_open, s) if can_open(x) else [(s, x)])
    ]


class Rewriter:
    """Copies expressions with other indices for some axes, and other values for some parts."""

    def __init__(
        self,
        axes: dict[Axis, Dim] | None = None,
        replace: Callable[[Expr], Expr] = lambda node: node,
    ) -> None:
        self._atoms: dict[Atom, Dim] = dict((axes or {}).items())
        self._replace = replace
        self.done: dict[Expr, Expr] = {}

    def __call__(self, node: Expr) -> Expr:
        if node not in self.done:
            rebuilt = node.rebuilt([self(x) for x in node.operands], self.sizes(node.sizes))
            self.done[node] = self._replace(rebuilt)
        return self.done[node]

    def sizes(self, sizes: Iterable[Dim]) -> Shape:
        return tuple(rewrite_size(size, self._atom) for size in sizes)

    def _atom(self, atom: Atom) -> Dim:
        if isinstance(atom, Lookup) and atom not in self._atoms:
            self._atoms[atom] = as_index(self(atom.value))
        return self._atoms.get(atom, atom.size)
