"""Groups stages that work row by row, so that a row goes through all of them while it is in cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from samediff.compiler.expressions import Axis, Buffer, Load, axes_in, estimate
from samediff.compiler.steps import Region, Stage, Step, estimated_work
from samediff.graph.sizes import Dim, product

# Less work than this fits the first-level cache, and is not worth a thread.
LEAST_WORK = 30_000
# How far ahead members are looked for, which keeps the pass linear.
_HORIZON = 160
# A result that is summed over the rows has a copy for each task, so it must be small.
_SMALL_RESULT = 2048


def form_regions(steps: Sequence[Step], threads: int) -> list[Step]:
    """The same steps in an order that respects their dependences, with heavy stages in regions."""
    done: list[Step] = []
    pending = list(steps)[::-1]
    settled: set[Step] = set()
    while pending:
        ahead = list(_until_barrier(pending))
        heavy = {s: work for s in ahead if isinstance(s, Stage) and s not in settled
                 and (work := estimated_work(s)) >= LEAST_WORK}  # fmt: skip
        if not heavy:
            done.extend(pending.pop() for _ in ahead or pending[-1:])
            continue
        # A light stage would settle the row axis for the heavy ones after it.
        seed = next(s for s, work in heavy.items() if 30 * work >= max(heavy.values()))
        settled.add(seed)
        options = [Growth(ahead, seed, axis) for axis in seed.axes if _can_be_rows(seed, axis)]
        if options:
            best = max(options, key=lambda growth: growth.merit(threads))
            pending[-len(ahead) :] = best.ordered()[::-1]
    return done


def _until_barrier(pending: list[Step]) -> Iterator[Step]:
    for step in pending[: -_HORIZON - 1 : -1]:
        if step.defines_sizes:
            return
        yield step


def row_position(access: Load, axis: Axis) -> int | None:
    """The position at which `access` is indexed by `axis`, if it has it there and nowhere else."""
    places = [i for i, index in enumerate(access.index) if axis in axes_in([index])]
    return places[0] if len(places) == 1 and access.index[places[0]] == axis.size else None


def _can_be_rows(stage: Stage, axis: Axis) -> bool:
    """Whether different values of `axis` write to different places, or can be summed afterward."""
    if axis is stage.running:
        return False
    if row_position(stage.place, axis) is not None:
        return True
    if not stage.combine:
        return False
    read = (product(a.extent for a in load.axes) for load in stage.loads if axis in load.axes)
    result = estimate(product(stage.target.shape))
    return result <= max(_SMALL_RESULT, sum(map(estimate, read)) // 32)


class Growth:
    """The largest region around `seed` whose rows are its `axis`."""

    def __init__(self, steps: Sequence[Step], seed: Stage, axis: Axis) -> None:
        self.rows: Dim = axis.extent
        self.members: dict[Stage, Axis] = {}
        self.before: list[Step] = list(steps[: steps.index(seed)])
        self.after: list[Step] = []
        # The buffers that members write, with the position of their rows; None if summed over them.
        self._written: dict[Buffer, int | None] = {}
        self._late: set[Buffer] = set()
        self._join(seed, axis)
        for step in steps[steps.index(seed) + 1 :]:
            self._place(step)
        self._adopt_producers()

    def _join(self, stage: Stage, axis: Axis) -> None:
        self.members[stage] = axis
        self._written[stage.target.memory] = row_position(stage.place, axis)

    def _place(self, step: Step) -> None:
        touched = {*step.reads, *step.writes}
        if touched.isdisjoint(self._late):
            if touched.isdisjoint(self._written):
                return self.before.append(step)
            if isinstance(step, Stage) and (axis := self._matching_axis(step)):
                return self._join(step, axis)
        self.after.append(step)
        self._late.update(step.writes)

    def _matching_axis(self, stage: Stage) -> Axis | None:
        """The axis with which `stage` touches only its own rows of what members write."""
        shared = [x for x in (*stage.loads, stage.place) if x.buffer.memory in self._written]
        for axis in stage.axes:
            own_rows = (
                x.buffer.base is None and (at := row_position(x, axis)) is not None
                and at == self._written[x.buffer]
                for x in shared
            )  # fmt: skip
            if axis.extent == self.rows and all(own_rows) and _can_be_rows(stage, axis):
                return axis
        return None

    def _adopt_producers(self) -> None:
        """Take in earlier stages whose results members use row by row, and no earlier step needs."""
        uses: dict[Buffer, set[int | None]] = {}

        def note(stage: Stage, axis: Axis) -> None:
            for x in (*stage.loads, stage.place):
                at = None if x.buffer.base else row_position(x, axis)
                uses.setdefault(x.buffer.memory, set()).add(at)

        for member in self.members.items():
            note(*member)
        staying: list[Step] = []
        needed_earlier: set[Buffer] = set()
        for step in reversed(self.before):
            if isinstance(step, Stage) and step.target not in needed_earlier:
                used_at = uses.get(step.target, set())
                rows = (a for a in step.axes if a.extent == self.rows and a is not step.running)
                axis = next(
                    (
                        a
                        for a in rows
                        if {row_position(step.place, a)} == used_at - {None} == used_at
                    ),
                    None,
                )
                if axis:
                    self.members = {step: axis} | self.members
                    note(step, axis)
                    continue
            staying.append(step)
            needed_earlier.update(step.reads, step.writes)
        self.before = staying[::-1]

    def merit(self, threads: int) -> tuple[float, int]:
        """The work that is shared out evenly; then, the less data all tasks need, the better."""
        rows = max(estimate(self.rows), 1)
        balance = rows / (-(-rows // threads) * threads)
        work = sum(map(estimated_work, self.members))
        shared = sum(
            estimate(product(a.extent for a in x.axes)) * (1 if x is not stage.place else 4)
            for stage, axis in self.members.items()
            for x in (*stage.loads, stage.place)
            if axis not in x.axes
        )
        # Rows along which memory is contiguous cannot be cut finely.
        narrow = sum(
            estimated_work(stage)
            for stage, axis in self.members.items()
            if rows < 1024
            and any(
                x.stride_along(axis) == 1 and len(x.axes) > 1
                for x in (
                    stage.place,
                    *stage.loads * (not stage.combine or axis in stage.reduced_axes),
                )
            )
        )
        return balance * work - 0.3 * narrow - 2 * shared, -shared

    def ordered(self) -> list[Step]:
        return [*self.before, Region(self.rows, self.members), *self.after]
