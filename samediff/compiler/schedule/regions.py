"""Groups stages that work row by row, so that a row passes through them while it is in cache."""

from collections.abc import Iterator, Sequence

from samediff.compiler.expressions import Axis, Buffer, Load, Lookup, TaskCount, axes_in
from samediff.compiler.steps import Region, Stage, Step, estimated_work
from samediff.graph.sizes import Dim, Size, nominal, product, unknowns

# Less work than this fits the first-level cache, and is not worth a thread.
LEAST_WORK = 30_000
# How many steps ahead a pass looks, which keeps it linear.
HORIZON = 160
# LLVM's time grows with the square of the addresses that are passed to a task.
MOST_BUFFERS = 200
_SMALLEST_LONE_COPY = 3000
_STAYS_IN_CACHE = 1 << 15
_SMALL_RESULT = 2048
_LARGEST_COPIED_RESULT = 1 << 16
# Threads that write parts of a shorter row fetch each other's part too.
_LONGEST_UNCUT_ROW = 8192
_NARROWEST_CUT_ROW = 8
_SHORTEST_OWNED_ROW = 32
_LEAST_BALANCE = 0.85
_LEAST_BALANCED_WORK = 4_000_000

# A view of some memory, and its axis along which the rows lie.
Rows = tuple[Buffer, int]


def form_regions(steps: Sequence[Step], threads: int) -> list[Step]:
    """The same steps in an order that respects their dependences, with heavy stages in regions."""
    done: list[Step] = []
    pending = list(steps)[::-1]
    settled: set[Step] = set()
    while pending:
        ahead = list(_until_barrier(pending))
        works = {s: estimated_work(s) for s in ahead if isinstance(s, Stage) and s not in settled}
        heavy = {stage: work for stage, work in works.items() if work >= LEAST_WORK}
        if not heavy:
            done.extend(pending.pop() for _ in ahead or pending[-1:])
            continue
        # A light stage would settle the row axis for the heavy ones after it.
        seed = next(s for s, work in heavy.items() if 30 * work >= max(heavy.values()))
        settled.add(seed)
        axes = (axis for axis in seed.axes if can_be_rows(seed, axis, threads))
        options = [Growth(ahead, seed, axis, threads) for axis in axes]
        if options:
            best = max(options, key=Growth.merit)
            pending[-len(ahead) :] = best.ordered()[::-1]
    return done


def _until_barrier(pending: list[Step]) -> Iterator[Step]:
    """A large copy stays alone and in its place, so that it can still be removed."""
    for step in pending[: -HORIZON - 1 : -1]:
        is_copy = isinstance(step, Stage) and step.copied_buffer is not None
        if is_copy and estimated_work(step) >= _SMALLEST_LONE_COPY:
            yield from [step] if step is pending[-1] else []
            return
        if step.defines_sizes:
            return
        yield step


def row_position(access: Load, axis: Axis) -> int | None:
    """The position at which `access` is indexed by `axis`, if it has it there and nowhere else."""
    places = [i for i, index in enumerate(access.index) if axis in axes_in([index])]
    return places[0] if len(places) == 1 and access.index[places[0]] == axis.size else None


def cuts_across(stage: Stage, axis: Axis) -> bool:
    """Whether a tile of `axis` takes only a piece of each line of an array that it streams."""
    streamed = [stage.place, *(() if stage.sums_products else stage.loads)]
    wide = (x for x in streamed if nominal(product(a.extent for a in x.axes - {axis})) > 32)
    return any(x.stride_along(axis) == 1 for x in wide)


def _scattered_row(stage: Stage) -> int:
    """If data chooses the target's rows, how much is written to each; else 0."""
    first, *rest = stage.index or [0]
    chosen = isinstance(first, Size) and isinstance(first.atom, Lookup) and not stage.reduced_axes
    along = axes_in(rest) - axes_in([first])
    return nominal(product(axis.extent for axis in along)) if chosen and axes_in([first]) else 0


def scatters_long_rows(stage: Stage) -> bool:
    """Whether enough is written to each row that data chooses to branch on it."""
    return _scattered_row(stage) >= _SHORTEST_OWNED_ROW


def rows_of(access: Load, axis: Axis) -> Rows | None:
    position = row_position(access, axis)
    return None if position is None else (access.buffer, position)


def can_be_rows(stage: Stage, axis: Axis, threads: int) -> bool:
    """Whether different values of `axis` write to different places, or can be summed afterward."""
    if axis in stage.ordered_axes or any(isinstance(a, TaskCount) for a in unknowns(axis.extent)):
        return False
    if _has_fairer_axis(stage, axis, threads):
        return False
    if row_position(stage.place, axis) is not None:
        shortest = _LONGEST_UNCUT_ROW if _scattered_row(stage) else _NARROWEST_CUT_ROW
        is_along_rows = _scattered_row(stage) or stage.place.stride_along(axis) == 1
        return not (is_along_rows and len(stage.place.axes) > 1 and nominal(axis.extent) < shortest)
    # The total goes over the whole target, so the stage must be all that writes there.
    if not stage.combine or (not stage.updates and not stage.fills_target):
        return False
    # Each task has its own copy of the result, which must cost little beside the rest.
    result = nominal(product(stage.target.shape))
    terms = nominal(product(a.extent for a in stage.axes)) / max(result, 1)
    enough = threads * (256 if stage.sums_products else 1 if _scattered_row(stage) else 8)
    return result <= _SMALL_RESULT or (terms >= enough and result <= _LARGEST_COPIED_RESULT)


def _has_fairer_axis(stage: Stage, axis: Axis, threads: int) -> bool:
    """A large product would lose more to idle threads than it gains from its neighbours."""
    if not stage.sums_products or balance(axis.extent, threads) >= _LEAST_BALANCE:
        return False
    others = (a for a in stage.place.axes if balance(a.extent, threads) >= _LEAST_BALANCE)
    return estimated_work(stage) >= _LEAST_BALANCED_WORK and any(others)


def balance(rows: Dim, threads: int) -> float:
    """The share of their time that threads are busy, when they share out these rows."""
    count = max(nominal(rows), 1)
    return count / (-(-count // threads) * threads)


class Growth:
    """The largest region around `seed` whose rows are its `axis`."""

    def __init__(self, steps: Sequence[Step], seed: Stage, axis: Axis, threads: int) -> None:
        self._threads = threads
        self.rows: Dim = axis.extent
        self.members: dict[Stage, Axis] = {}
        self.before: list[Step] = list(steps[: steps.index(seed)])
        self.after: list[Step] = []
        # The memory that members write, with where its rows are; None if it is summed over them.
        self._written: dict[Buffer, Rows | None] = {}
        self._touched: set[Buffer] = set()
        self._late: set[Buffer] = set()
        self._join(seed, axis)
        for step in steps[steps.index(seed) + 1 :]:
            self._place(step)
        self._adopt_producers()

    def _join(self, stage: Stage, axis: Axis) -> None:
        self.members[stage] = axis
        self._touched.update(stage.reads, stage.writes)
        self._written[stage.target.memory] = rows_of(stage.place, axis)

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
        for axis in self._row_axes(stage):
            rows = [(rows_of(x, axis), self._written[x.buffer.memory]) for x in shared]
            if all(own is not None and own == written for own, written in rows):
                return axis
        return None

    def _row_axes(self, stage: Stage) -> Iterator[Axis]:
        has_room = len(self._touched) < MOST_BUFFERS
        alike = (axis for axis in stage.axes if has_room and axis.extent == self.rows)
        return (axis for axis in alike if can_be_rows(stage, axis, self._threads))

    def _adopt_producers(self) -> None:
        """Take in earlier stages that only members need, and need row by row; and those that no
        member needs, but that read the same rows."""
        uses: dict[Buffer, set[Rows | None]] = {}

        def note(stage: Stage, axis: Axis) -> None:
            for x in (*stage.loads, stage.place):
                uses.setdefault(x.buffer.memory, set()).add(rows_of(x, axis))

        def feeding_axis(stage: Stage) -> Axis | None:
            needed = uses.get(stage.target.memory)
            for axis in self._row_axes(stage):
                if needed and (own := rows_of(stage.place, axis)) and needed == {own}:
                    return axis
                if not needed and any(reads_alike(x, axis) for x in stage.loads):
                    return axis
            return None

        def reads_alike(x: Load, axis: Axis) -> bool:
            return (own := rows_of(x, axis)) is not None and own in uses.get(x.buffer.memory, ())

        for member in self.members.items():
            note(*member)
        staying: list[Step] = []
        needed_earlier: set[Buffer] = set()
        for step in reversed(self.before):
            is_free = isinstance(step, Stage) and needed_earlier.isdisjoint(step.writes)
            if isinstance(step, Stage) and is_free and (axis := feeding_axis(step)):
                self.members = {step: axis} | self.members
                self._touched.update(step.reads, step.writes)
                note(step, axis)
            else:
                staying.append(step)
                needed_earlier.update(step.reads, step.writes)
        self.before = staying[::-1]

    def merit(self) -> float:
        """The work that is shared out evenly, less the cost of data that all tasks need."""
        even = balance(self.rows, self._threads)
        total = 0.0
        for stage, axis in self.members.items():
            total += estimated_work(stage) * (even - 0.3 * cuts_across(stage, axis))
            for x in (x for x in (*stage.loads, stage.place) if axis not in x.axes):
                size = nominal(product(a.extent for a in x.axes))
                total -= size * (16 if x is stage.place else 2 if size > _STAYS_IN_CACHE else 0.1)
            # An axis that a layout has moved outermost is the one that earlier tasks shared out.
            for x in (*stage.loads, stage.place):
                if (at := row_position(x, axis)) and at == x.buffer.order[0]:
                    total += 16 * nominal(product(a.extent for a in x.axes))
            # The vectors of a product's result would be cut short.
            if stage.sums_products and stage.place.stride_along(axis) == 1:
                total -= 0.1 * estimated_work(stage) * (len(stage.place.axes) > 1)
        return total

    def ordered(self) -> list[Step]:
        return [*self.before, Region(self.rows, self.members), *self.after]
