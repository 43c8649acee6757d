"""The steps of a compiled program. They know nothing of LLVM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Buffer,
    Expr,
    Load,
    Rewriter,
    TaskCount,
    axes_in,
    walk,
)
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Atom, Dim, Shape, Symbol, nominal, product, substitute, unknowns

if TYPE_CHECKING:
    from samediff.compiler.schedule.tiling import Tiling


class Step:
    """Reads and writes whole buffers, as far as ordering is concerned."""

    @property
    def reads(self) -> Sequence[Buffer]:
        return ()

    @property
    def writes(self) -> Sequence[Buffer]:
        return ()

    @property
    def blocks(self) -> Sequence[list[Step]]:
        return ()

    @property
    def defines_sizes(self) -> bool:
        """No step may move across one that does."""
        return False

    @property
    def work(self) -> Dim:
        """Roughly the number of operations on single elements."""
        return 1000

    def inner(self) -> Iterator[Step]:
        return (step for block in self.blocks for step in block)


@dataclass(eq=False)
class Stage(Step):
    """`target[index] = value` at every point of `axes`.

    With `combine`, the values along axes that `index` lacks are reduced to one. With `updates`,
    results are combined with what the target holds, or replace it, and points may share a place.
    Along `running`, the points come in order, and `value` may use the one before.
    """

    axes: tuple[Axis, ...]
    place: Load
    value: Expr
    combine: str | None = None
    updates: bool = False
    running: Axis | None = None
    # For a reduction: what is stored, as a function of the result, which it reads as `Previous`.
    finish: Expr | None = None
    # An axis of the results and a reduced one, which goes only over the results before each.
    triangle: tuple[Axis, Axis] | None = None
    # A flag to set if a result is NaN, which here may come from a shortcut rather than the data.
    alarm: Buffer | None = None
    # Other stages that run in its loops. Those that reduce do so over the same axes.
    riders: Sequence[Stage] = ()
    # The primitives that it computes; or for a helper, that it prepares or completes.
    ops: Sequence[DifferentialFunction] = ()
    is_helper: bool = False
    tiling: Tiling | None = None
    # When profiling: the number of the counter that its nanoseconds are added to.
    clock: int | None = None
    # In checked code: the bytes of each buffer.
    bounds: dict[Buffer, Dim] = field(default_factory=dict)

    @property
    def target(self) -> Buffer:
        return self.place.buffer

    @property
    def index(self) -> Shape:
        return self.place.index

    @cached_property
    def nodes(self) -> list[Expr]:
        roots = ((s.value, *s.place.parts, s.finish) for s in self.with_riders)
        return list(walk(node for own in roots for node in own if node))

    @property
    def with_riders(self) -> list[Stage]:
        return [*self.riders, self]

    @cached_property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @cached_property
    def reduced_axes(self) -> frozenset[Axis]:
        return frozenset(self.axes) - axes_in(self.index) if self.combine else frozenset()

    @property
    def ordered_axes(self) -> Sequence[Axis]:
        """Those along which a point needs the ones before it."""
        return self.triangle or ([self.running] if self.running else [])

    @cached_property
    def sums_products(self) -> bool:
        is_product = isinstance(self.value, Apply) and self.value.op == "multiply"
        return is_product and self.combine == "add" and bool(self.reduced_axes)

    def rewritten(self, rewrite: Rewriter) -> Stage:
        place = rewrite(self.place)
        assert isinstance(place, Load)
        finish = self.finish and rewrite(self.finish)
        return replace(self, place=place, value=rewrite(self.value), finish=finish)

    @property
    def fills_target(self) -> bool:
        results = product(a.extent for a in self.axes if a not in self.reduced_axes)
        return results == product(self.target.shape)

    @property
    def copied_buffer(self) -> Buffer | None:
        """The buffer that the target becomes a whole, plain copy of."""
        load, target = self.value, self.target
        if self.combine or self.updates or not isinstance(load, Load) or load.guard or target.panel:
            return None
        covers = [n for n in target.shape if n != 1] == [axis.extent for axis in self.axes]
        plain = [i for i in self.index if i != 0] == [axis.size for axis in self.axes]
        source = load.buffer
        alike = (load.index, source.shape, source.order) == (self.index, target.shape, target.order)
        is_part = source.origin != 0 or target.origin != 0
        return source if covers and plain and alike and not is_part else None

    @property
    def reads(self) -> Sequence[Buffer]:
        return [load.buffer.memory for load in self.loads]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [stage.target.memory for stage in (self, *self.riders)]

    @property
    def is_in_place(self) -> bool:
        return not {*self.writes}.isdisjoint(self.reads)

    @cached_property
    def work(self) -> Dim:
        """What is computed once for many points counts once, in case it can stay in registers."""
        each = sum(node.weight for node in self.nodes if len(node.axes) == len(self.axes))
        stores = product(axis.extent for axis in self.axes if axis not in self.reduced_axes)
        return product(axis.extent for axis in self.axes) * max(each, 1) + 2 * stores


@dataclass
class Sweep:
    """The steps of a loop that each tile of a region takes, between members that run only once."""

    counter: Symbol
    start: Dim
    stop: Dim
    entering: list[Stage]
    leaving: list[Stage]


@dataclass(eq=False)
class Region(Step):
    """Stages that run together on one tile of rows after another. Threads share out the rows.

    Each stage has one axis that stands for the rows. A task works on `first` to `last`, at most
    `tile` of them, and every boundary is a multiple of `quantum`.
    """

    rows: Dim
    members: dict[Stage, Axis]
    tile: Dim = 1
    quantum: int = 1
    # The amount of work that decides how many threads take part.
    pace: Dim = 0
    # What each task does before its first tile.
    setup: list[Stage] = field(default_factory=list)
    # Members whose results are shared out instead, if there are too few rows for the threads.
    splits: dict[Stage, Region] = field(default_factory=dict)
    sweep: Sweep | None = None
    # Where the private buffers lie in each task's scratch memory, and how much they need.
    scratch: dict[Buffer, Dim] = field(default_factory=dict)
    scratch_bytes: Dim = 0
    # Or else the temporary that holds them, with a row for each task.
    homes: dict[Buffer, Buffer] = field(default_factory=dict)
    first: Symbol = field(default_factory=lambda: Symbol("first"))
    last: Symbol = field(default_factory=lambda: Symbol("last"))
    task: Symbol = field(default_factory=lambda: Symbol("task"))
    tasks: Symbol = field(default_factory=TaskCount)

    @property
    def stages(self) -> list[Stage]:
        return [*self.setup, *self.members]

    @property
    def reads(self) -> Sequence[Buffer]:
        return [buffer for stage in self.stages for buffer in stage.reads]

    @property
    def writes(self) -> Sequence[Buffer]:
        written = [buffer for stage in self.stages for buffer in stage.writes]
        return [*written, *self.homes.values()]

    @property
    def passes(self) -> Dim:
        """How often a tile goes through the members."""
        return self.sweep.stop - self.sweep.start if self.sweep else 1

    @property
    def work_of_pass(self) -> Dim:
        return sum((stage.work for stage in self.members), 0)

    @property
    def work(self) -> Dim:
        return self.work_of_pass * self.passes


@dataclass(eq=False)
class Repeat(Step):
    """Runs `body` for `counter` = 0, 1, ... up to `limit`, and while the scalar `going` is true."""

    body: list[Step]
    counter: Symbol
    limit: Dim | None
    going: Buffer | None
    # Set to the number of steps taken, if that is not `limit`.
    taken: Atom | None
    stacks: Sequence[Buffer]
    # The copies that make each step's results the state of the next.
    write_back: list[Step] = field(default_factory=list)

    @property
    def blocks(self) -> Sequence[list[Step]]:
        return [self.body, self.write_back]

    @property
    def reads(self) -> Sequence[Buffer]:
        return [*filter(None, [self.going]), *(b for step in self.inner() for b in step.reads)]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [*self.stacks, *(b for step in self.inner() for b in step.writes)]

    @property
    def defines_sizes(self) -> bool:
        return self.taken is not None


@dataclass(eq=False)
class Choose(Step):
    """Runs the first of `sides` if the scalar `condition` is true, else the second."""

    condition: Buffer
    sides: tuple[list[Step], list[Step]]

    @property
    def blocks(self) -> Sequence[list[Step]]:
        return self.sides

    @property
    def reads(self) -> Sequence[Buffer]:
        return [self.condition, *(b for step in self.inner() for b in step.reads)]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [b for step in self.inner() for b in step.writes]


@dataclass(eq=False)
class Group(Step):
    steps: list[Step]

    @property
    def blocks(self) -> Sequence[list[Step]]:
        return [self.steps]

    @property
    def reads(self) -> Sequence[Buffer]:
        return [buffer for step in self.steps for buffer in step.reads]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [buffer for step in self.steps for buffer in step.writes]

    @property
    def work(self) -> Dim:
        return sum(map(estimated_work, self.steps))


class Segment(Group):
    """Steps that are compiled as a function of their own."""


class Once(Group):
    """Steps whose results a workspace keeps from its first call on."""


@dataclass(eq=False)
class Swap(Step):
    """Two temporaries of one size exchange their memory."""

    source: Buffer
    target: Buffer

    @property
    def reads(self) -> Sequence[Buffer]:
        return [self.source.memory]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [self.target.memory]


@dataclass(eq=False)
class Define(Step):
    """Gives a symbol the value of an int64 scalar."""

    symbol: Atom
    value: Buffer

    @property
    def reads(self) -> Sequence[Buffer]:
        return [self.value.memory]

    @property
    def defines_sizes(self) -> bool:
        return True


@dataclass(eq=False)
class Call(Step):
    """An op that is computed outside the stages, on whole buffers."""

    op: DifferentialFunction
    arguments: Sequence[Buffer]
    results: Sequence[Buffer]

    @property
    def reads(self) -> Sequence[Buffer]:
        return [buffer.memory for buffer in self.arguments]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [buffer.memory for buffer in self.results]

    @property
    def defines_sizes(self) -> bool:
        return any(self.op.revealed_sizes())


class Assert(Call):
    """A Check, for which Python is called only to raise. Others await its result, a token."""


class RuntimeCall(Call):
    """An op that the run-time library carries out: Nonzero, or one on a TensorArray's list."""


def row_pitch(n: Dim) -> Dim:
    """An odd multiple of 8: room for whole vectors, and rows that use all sets of the cache."""
    return (n + 7) // 16 * 16 + 8


@dataclass(eq=False)
class Factorization(Call):
    """An op on square matrices that works in its first result, which starts as its last operand.

    The rows of its matrices are `row_pitch` apart.
    """

    clock: int | None = None

    @property
    def reads(self) -> Sequence[Buffer]:
        return [*super().reads, self.results[0].memory]

    @property
    def work(self) -> Dim:
        shape = self.results[0].shape
        return product(shape) * shape[-1]


@dataclass
class Program:
    steps: list[Step]
    # Once nothing can fail: the stages that compute updates, and the copies that store them.
    commit: list[Step]
    write_back: list[Step]
    inputs: Sequence[Buffer]
    stored: Sequence[Buffer]
    outputs: Sequence[Buffer]
    # As NumPy sees them: without the axis for the parts of a complex number.
    output_shapes: Sequence[Shape]
    alarm: Buffer
    # The most that take part in a region.
    threads: int = 1

    @property
    def blocks(self) -> Sequence[list[Step]]:
        return [self.steps, self.commit, self.write_back]

    @property
    def all_steps(self) -> list[Step]:
        return [step for block in self.blocks for step in block]


def nested_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in step.blocks:
            yield from nested_steps(block)


def nested_blocks(steps: list[Step]) -> list[list[Step]]:
    """`steps` and all blocks within them, each before those within it."""
    return [steps, *(block for step in nested_steps(steps) for block in step.blocks)]


def all_stages(program: Program) -> list[Stage]:
    steps = nested_steps(program.all_steps)
    groups = (step.stages if isinstance(step, Region) else [step] for step in steps)
    return [step for group in groups for step in group if isinstance(step, Stage)]


def add_bounds(program: Program) -> None:
    """Inside its loop, a growing stack ends with the row of the current step."""
    for stage in all_stages(program):
        stage.bounds = {b: b.nbytes for b in (*stage.reads, *stage.writes)}
    for loop in nested_steps(program.all_steps):
        if isinstance(loop, Repeat) and loop.taken:
            so_far = {loop.taken: loop.counter.size + 1}
            for stage in all_stages(replace(program, steps=[loop], commit=[], write_back=[])):
                stage.bounds = {b: substitute(n, so_far) for b, n in stage.bounds.items()}


def symbols_of(step: Step) -> list[Atom]:
    """The run-time sizes that a stage or a region needs, in a repeatable order."""
    if isinstance(step, Region):
        sizes = [step.rows, step.tile, *step.scratch.values()]
        sizes += [home.shape[1] for home in step.homes.values()]
        sizes += [step.sweep.start, step.sweep.stop] if step.sweep else []
        found = [symbol for size in sizes for symbol in unknowns(size)]
        return list(
            dict.fromkeys([*found, *(s for stage in step.stages for s in symbols_of(stage))])
        )
    assert isinstance(step, Stage)
    spans = step.tiling.spans if step.tiling else []
    sizes = [axis.extent for axis in step.axes] + [n for s in spans for n in (s.start, s.stop)]
    sizes += step.bounds.values()
    for node in (*(stage.place for stage in step.with_riders), *step.nodes):
        sizes += node.sizes
        sizes += [node.offset, *node.buffer.strides] if isinstance(node, Load) else ()
    return list(dict.fromkeys(a for n in sizes for a in unknowns(n) if isinstance(a, Symbol)))


def estimated_work(step: Step) -> int:
    return nominal(step.work)
