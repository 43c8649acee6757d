"""Writes a script line by line. It runs each line, so it knows every value's dtype and shape."""

import math
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from samediff import SameDiffError
from samediff.graph.dtypes import DTYPE_NAMES, as_dtype, is_inexact, kind
from tests.fuzz.scripts import Script

# Around the widths of vectors and register tiles; then those of blocks, tasks and panels.
SMALL = [1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33]
LONG = [47, 48, 63, 64, 65, 96, 127, 128, 129, 255, 256, 257, 1000, 1024, 1031, 4099, 20011]
LARGE = [100, 128, 130, 192, 255, 256, 300, 384, 511, 512, 515, 640, 768, 800]


class Unsuitable(Exception):
    """The line that was tried is ill-typed or too large."""


@dataclass(frozen=True)
class Bulk:
    """How large a graph is. Each tuple lists what may be drawn."""

    lines: tuple[int, ...]
    # Of differentiation.
    orders: tuple[int, ...]
    body_lines: tuple[int, ...]
    most_bodies: int
    scales: tuple[str, ...] = ("small",) * 5 + ("long",) * 4 + ("large",)
    compiled: bool = True


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    kind: str
    shape: tuple[int, ...]

    @property
    def ndim(self):
        return len(self.shape)

    def __str__(self):
        return self.name


class Writer:
    """With `smooth`, all data is in double precision and untied, so differences can be taken."""

    def __init__(self, random, recipes, bulk, smooth):
        self.random, self.bulk, self.smooth = random, bulk, smooth
        self.pick = random.choice
        # Some faults need several lines of one kind, which an even mix seldom has.
        self.favourites = [self.pick(recipes) for _ in range(3)]
        self.zeal = self.pick([0, 0.3, 0.7])
        self.declarations, self.lines = [], []
        self.values, self.leaves = [], []
        self.depth = self._bodies = 0
        self._numbers = count()
        self._script = Script()
        scale = self.pick(bulk.scales)
        self.sizes = [self.pick(SMALL) for _ in range(3)] + [0] * self.chance(0.06)
        self.most_elements = {"small": 6000, "long": 200_000, "large": 700_000}[scale]
        if scale == "long":
            self.sizes += [self.pick(LONG), self.pick(LONG)]
        if scale == "large":
            self.sizes[1:] = [self.pick(LARGE) for _ in range(3)]
        share = self.pick([0, 0, 0.4, 0.4, 1])
        self._open = {n: self.pick(["", "", "?"]) for n in self.sizes if self.chance(share)}
        if smooth:
            self.dtypes, self._data = ["float64"] * 5 + ["complex128"] * self.chance(0.2), ["plain"]
            return
        self.dtypes = [self.pick(["float32", "float32", "float64"])] * 2
        if scale != "large" and self.chance(0.5):
            self.dtypes = [self.pick(DTYPE_NAMES) for _ in range(self.pick([1, 2, 3]))]
        self._data = self.pick(["plain", "plain", "plain tied", "extreme", "tied extreme"]).split()

    def chance(self, probability):
        return self.random.randrange(100) >= 100 - 100 * probability

    def shape(self, rank=None):
        """Sizes recur within a graph, so that its values can meet."""
        rank = self.pick([2, 2, 2, 1, 1, 3, 3, 4, 0]) if rank is None else rank
        shape = [self.pick(self.sizes) for _ in range(rank)]
        while math.prod(max(n, 1) for n in shape) > self.most_elements:
            shape[self.random.randrange(rank)] = self.pick([1, 2, 3, 4])
        return tuple(shape)

    def new_name(self, letter):
        return f"{letter}{next(self._numbers)}"

    def _described(self, name):
        x = self._script.names[name]
        return Value(name, x.dtype.name, kind(x.dtype), x.shape)

    # Leaves.

    def leaf(self, shape, dtype=None, values=None, role=None):
        if math.prod(shape) > 2 * self.most_elements:
            raise Unsuitable
        dtype, values = dtype or self.pick(self.dtypes), values or self.pick(self._data)
        roles = ["feed"] * 5 + ["constant"] + ["var"] * 2 * is_inexact(as_dtype(dtype))
        role = role or self.pick(roles)
        name, shape = self.new_name(role[0].replace("v", "w")), tuple(shape)
        rest = f"{values!r}, {self.random.randrange(100)})"
        self._script.run(f"{name} = {role}({dtype!r}, {shape}, {rest}")
        if role == "feed":
            shape = tuple(f"{self._open[n]}{n}" if n in self._open else n for n in shape)
        self.declarations.append(f"{name} = {role}({dtype!r}, {shape}, {rest}")
        self.leaves.append(self._described(name))
        return self.leaves[-1]

    def indices(self, shape, size):
        """Now and then one is out of range, which both executors must report."""
        if not size and math.prod(shape):
            raise Unsuitable
        dtype = self.pick(["int64", "int64", "int32"])
        beyond = not self.smooth and self.chance(0.02)
        return self.leaf(shape, dtype, range(-size * self.chance(0.3), max(size, 1) + beyond))

    def stand_in(self, shape, dtype):
        """A parameter of a body."""
        name = self.new_name("p")
        self._script.names[name] = self._script.sd.placeholder(name, dtype, shape)
        return self._described(name)

    # Operands.

    def operand(self, kinds="biufc", ranks=range(6)):
        """Mostly the latest value, which makes chains; otherwise any, which makes sharing."""
        fitting = [x for x in self.values if x.kind in kinds and x.ndim in ranks]
        if fitting:
            return fitting[-1] if self.chance(0.6) else self.pick(fitting)
        dtypes = [d for d in self.dtypes if kind(as_dtype(d)) in kinds]
        dtype = self.pick(dtypes or ["float64" if "f" in kinds else "int32"])
        return self.leaf(self.shape(self.pick(ranks[:4]) if 0 not in ranks else None), dtype)

    def with_shape(self, shape, dtype=None):
        known = [*self.values, *self.leaves]
        fitting = [x for x in known if x.shape == tuple(shape) and dtype in (None, x.dtype)]
        fitting = [x for x in fitting if x.kind in "fc" or not self.smooth or dtype]
        return self.pick(fitting) if fitting and self.chance(0.7) else self.leaf(shape, dtype)

    def partner(self, x, dtype=None):
        """A value that broadcasts to the shape of `x`."""
        fitting = [y for y in self.values if broadcasts(y.shape, x.shape) and y is not x]
        fitting = [y for y in fitting if dtype in (None, y.dtype)]
        if fitting and self.chance(0.65):
            return self.pick(fitting)
        shape = [1 if self.chance(0.2) else n for n in x.shape[self.pick([0, 0, 1, 2]) :]]
        return self.with_shape(shape, dtype)

    def axis(self, x):
        return self.random.randrange(x.ndim)

    # Lines.

    def assign(self, expression, results=1, preamble=()):
        """Add a line. Results whose shape depends on data become outputs, and go no further."""
        names = [self.new_name("v") for _ in range(results)]
        lines = [*preamble, f"{', '.join(names)} = {expression}"]
        try:
            self._script.run("\n".join(lines))
        except SameDiffError:
            raise Unsuitable from None
        values = list(map(self._described, names))
        fixed = [x for x in values if all(isinstance(n, int) for n in x.shape)]
        if any(x.ndim > 5 or math.prod(x.shape) > 2 * self.most_elements for x in fixed):
            raise Unsuitable
        if self.smooth and any(x.dtype in ("float16", "float32", "complex64") for x in values):
            raise Unsuitable
        self.lines += lines + [f"output({x})" for x in values if x not in fixed and not self.depth]
        self.values += fixed
        return values[0] if results == 1 else values

    @contextmanager
    def body(self, parameters):
        """Collects the lines of a function, which may use the values around it."""
        if self.depth > 1 or self._bodies == self.bulk.most_bodies:
            raise Unsuitable
        self._bodies += 1
        outer = self.lines, self.values
        self.lines, self.values = [], [*self.values, *parameters]
        self.depth += 1
        try:
            yield self.lines
        finally:
            self.lines, self.values = outer
            self.depth -= 1


def broadcasts(shape, to):
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1]))
