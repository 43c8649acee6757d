"""How threads share a stage whose results do not simply go row by row."""

from dataclasses import replace

from samediff.compiler.expressions import Apply, Axis, Buffer, Constant, Position, loop_over
from samediff.compiler.schedule.regions import row_position
from samediff.compiler.schedule.scratch import gap_after
from samediff.compiler.steps import Region, Stage
from samediff.graph.dtypes import BOOL, FLOAT32, FLOAT64
from samediff.graph.sizes import nominal, product
from samediff.ops.primitives.reduction import identity_of

_LEAST_SPLIT_WORK = 2_000_000


def sum_by_task(region: Region, stage: Stage) -> Stage:
    """Make a stage that reduces over the rows work on its task's own copy, and give their total."""
    target, combine, dtype = stage.target, stage.combine, stage.value.dtype
    assert combine is not None
    is_matrix_product = stage.sums_products and len(stage.reduced_axes) < len(stage.axes)
    dtype = FLOAT64 if dtype == FLOAT32 and combine == "add" and not is_matrix_product else dtype
    gap = gap_after(product(target.shape) * dtype.itemsize)
    parts = Buffer(dtype, (region.tasks.size, *target.shape), pinned=True, gap=gap)

    axes, index = loop_over(target.shape)
    start = Stage(
        axes, parts.at((region.task.size, *index)), Constant(dtype, identity_of(combine, dtype))
    )
    axes, index = loop_over(parts.shape)
    total = Stage(axes, target.at(index[1:]), parts.at(index), combine, stage.updates)
    for helper in (start, total):
        helper.ops, helper.is_helper = stage.ops, True

    region.setup.append(start)
    total.finish, stage.finish = stage.finish, None
    stage.place, stage.updates = parts.at((region.task.size, *stage.index)), True
    return total


def by_owner(scatter: Stage) -> Region:
    """Each task goes over all updates, in order, and makes those that fall in its own rows."""
    rows, row = scatter.target.shape[0], scatter.index[0]
    region = Region(rows, {}, tile=rows, pace=scatter.work)
    bounds = [Position(BOOL, region.first.size - 1 - row), Position(BOOL, row - region.last.size)]
    place = replace(scatter.place, guard=Apply(BOOL, "bitwise_and", bounds))
    region.members[replace(scatter, place=place)] = Axis(rows)
    return region


def split_members(region: Region) -> None:
    """There may turn out to be a single row. Threads then share out each heavy stage's results."""
    for stage in region.members:
        is_heavy = nominal(stage.work) >= _LEAST_SPLIT_WORK * nominal(region.rows)
        if is_heavy and (part := _split(stage)):
            region.splits[stage] = part


def _split(stage: Stage) -> Region | None:
    """Give each task a part of the outermost loop that is made of several whole tiles."""
    tiling = stage.tiling
    assert tiling is not None
    for i, span in enumerate(tiling.outer):
        axis, width, length = span.axis, tiling.width(span.axis), span.length or 0
        is_free = row_position(stage.place, axis) is not None and axis not in stage.ordered_axes
        if is_free and length > width and length % width == 0:
            part = Region(length, {stage: axis}, tile=length, quantum=width)
            tiling.outer[i] = replace(
                span, start=part.first.size, stop=part.last.size, multiple=width
            )
            return part
    return None
