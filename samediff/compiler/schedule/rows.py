"""How a region's rows are cut into tiles, and how its temporaries hold a tile."""

from __future__ import annotations

import math
from dataclasses import replace

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Buffer,
    Constant,
    Position,
    Window,
    loop_over,
    substitute_tasks,
)
from samediff.compiler.schedule.regions import cuts_across, row_position
from samediff.compiler.schedule.tiling import Span
from samediff.compiler.steps import Region, Stage
from samediff.graph.dtypes import BOOL, FLOAT32, FLOAT64
from samediff.graph.sizes import Dim, ceil_divide, max_size, min_size, nominal, product
from samediff.ops.primitives.reduction import identity_of

FIRST_LEVEL_CACHE = 32 << 10
SECOND_LEVEL_CACHE = 1 << 20
# The work on a tile that makes up for calling one stage, and for fetching one shared byte from the
# second-level cache or from beyond it.
_WORK_FOR_A_CALL = 20_000
_WORK_FOR_A_BYTE = 10
_WORK_FOR_A_FAR_BYTE = 120
_LARGEST_QUANTUM = 32
_LEAST_SPLIT_WORK = 2_000_000
# With fewer vectors of rows, a product would wait for its loads.
_VECTORS_IN_A_PRODUCT = 4
_VECTORS_IN_A_SUM = 32
# Memory is fetched ahead only along pieces of about this many elements.
_SHORTEST_PIECE = 1024


def cut_rows(region: Region, threads: int, lanes: int, rows_last: bool) -> None:
    """Set the tile: as small as suits the cache, but large enough to pay for its overheads."""
    rows, each = max(nominal(region.rows), 1), row_bytes(region)
    work = max(nominal(region.work_of_pass) / rows, 1)
    least_quantum = min(
        _natural_quantum(region, lanes, rows_last), 1 << max(rows // threads, 1).bit_length() - 1
    )
    shared = sum(map(nominal, _bytes_by_buffer(region, with_rows=False).values()))
    fetches = shared * (
        _WORK_FOR_A_FAR_BYTE if shared > SECOND_LEVEL_CACHE // 2 else _WORK_FOR_A_BYTE
    )
    calls = _WORK_FOR_A_CALL * len(region.members)
    wanted = max(
        FIRST_LEVEL_CACHE / max(nominal(each), 1) / 2, (fetches + calls) / work, least_quantum
    )
    if not rows_last and any(cuts_across(*member) for member in region.members.items()):
        wanted = max(wanted, _SHORTEST_PIECE)
    products = [(s.place, axis) for s, axis in region.members.items() if s.sums_products]
    if any(axis in x.axes and (rows_last or x.stride_along(axis) == 1) for x, axis in products):
        wanted = max(wanted, _VECTORS_IN_A_PRODUCT * lanes)
    if any(_sums_along_lines(*member) for member in region.members.items()):
        wanted = max(wanted, _VECTORS_IN_A_SUM * lanes)
    tile = 1 << (math.ceil(wanted) - 1).bit_length()
    region.quantum = min(tile, _LARGEST_QUANTUM)
    while region.quantum > least_quantum and _splits_unevenly(region, threads):
        region.quantum //= 2
    if isinstance(each, int):
        whole = -(-rows // region.quantum) * region.quantum
        region.tile = min(tile, whole) if isinstance(region.rows, int) else tile
    else:
        # Rows may turn out far shorter than estimated, but no more of them need room than exist.
        fitting = tile * nominal(each) // (region.quantum * each)
        quanta = min_size(fitting, ceil_divide(region.rows, region.quantum))
        region.tile = region.quantum * max_size(quanta, 1)


def _sums_along_lines(stage: Stage, axis: Axis) -> bool:
    """Whether each tile of a product's terms ends with many sums across lanes."""
    is_along = all(x.stride_along(axis) == 1 for x in stage.loads if x.axes)
    return (
        stage.sums_products
        and is_along
        and len(stage.place.axes) > 1
        and axis in stage.reduced_axes
    )


def _natural_quantum(region: Region, lanes: int, rows_last: bool) -> int:
    """A vector, if rows lie side by side anywhere; else enough to share operands in registers."""
    accesses = [(x, axis) for s, axis in region.members.items() for x in (s.place, *s.loads)]
    each = nominal(row_bytes(region))
    if rows_last or (
        each < SECOND_LEVEL_CACHE // 64
        and any(x.stride_along(a) == 1 for x, a in accesses if not x.buffer.window)
    ):
        return lanes
    return (
        4 if each < SECOND_LEVEL_CACHE // 8 and any(s.sums_products for s in region.members) else 1
    )


def _splits_unevenly(region: Region, threads: int) -> bool:
    if not isinstance(region.rows, int):
        return region.quantum > 8
    return _largest_share(region, threads) * threads > 1.04 * region.rows


def _largest_share(region: Region, threads: int) -> int:
    return -(-nominal(region.rows) // (threads * region.quantum)) * region.quantum


def row_span(region: Region, axis: Axis, threads: int) -> Span:
    multiple = math.gcd(region.quantum, region.rows) if isinstance(region.rows, int) else 1
    most = region.tile if isinstance(region.tile, int) else None
    typical = min(nominal(region.tile), _largest_share(region, threads), nominal(region.rows))
    return Span(axis, region.first.size, region.last.size, multiple, max(typical, 1), most)


def hold_one_tile(region: Region, buffer: Buffer, axis: int) -> None:
    buffer.window = Window(
        axis, region.first.size, region.tile, region.task.size, region.tasks.size
    )


def split_members(region: Region, threads: int) -> None:
    """There may turn out to be a single row. Threads then share out each heavy stage's results."""
    if isinstance(region.rows, int) or threads == 1:
        return
    for stage in region.members:
        tiling = stage.tiling
        assert tiling is not None
        if nominal(stage.work) < _LEAST_SPLIT_WORK * nominal(region.rows):
            continue
        for i, span in enumerate(tiling.outer):
            width, length = tiling.width(span.axis), span.length or 0
            is_own = (
                row_position(stage.place, span.axis) is not None
                and span.axis not in stage.ordered_axes
            )
            if is_own and length > width and length % width == 0:
                part = Region(length, {stage: span.axis}, tile=length, quantum=width)
                tiling.outer[i] = replace(
                    span, start=part.first.size, stop=part.last.size, multiple=width
                )
                region.splits[stage] = part
                break


def by_owner(scatter: Stage) -> Region:
    """Each task goes over all updates, in order, and makes those that fall in its own rows."""
    rows, row = scatter.target.shape[0], scatter.index[0]
    region = Region(rows, {}, tile=rows, pace=scatter.work)
    bounds = [Position(BOOL, region.first.size - 1 - row), Position(BOOL, row - region.last.size)]
    place = replace(scatter.place, guard=Apply(BOOL, "bitwise_and", bounds))
    region.members[replace(scatter, place=place)] = Axis(rows)
    return region


def row_bytes(region: Region) -> Dim:
    """A row's buffers are not all needed at once, so only the few largest count."""
    largest = sorted(_bytes_by_buffer(region, with_rows=True).values(), key=nominal)[-3:]
    return sum(largest, 0) if largest else 1


def _bytes_by_buffer(region: Region, with_rows: bool) -> dict[Buffer, Dim]:
    """What one row touches of each buffer, or else what all rows touch alike."""
    found: dict[Buffer, Dim] = {}
    for stage, axis in region.members.items():
        for x in (stage.place, *stage.loads):
            if (axis in x.axes) == with_rows:
                at = row_position(x, axis)
                visited = product(a.extent for a in x.axes if a is not axis)
                held = product(n for i, n in enumerate(x.buffer.shape) if i != at)
                found.setdefault(
                    x.buffer, substitute_tasks(min(visited, held, key=nominal)) * x.dtype.itemsize
                )
    return found


def sum_by_task(region: Region, stage: Stage) -> Stage:
    """Make a stage that reduces over the rows work on its task's own copy, and give their total."""
    target, combine, dtype = stage.target, stage.combine, stage.value.dtype
    assert combine is not None
    is_matrix_product = stage.sums_products and len(stage.reduced_axes) < len(stage.axes)
    dtype = FLOAT64 if dtype == FLOAT32 and combine == "add" and not is_matrix_product else dtype
    parts = Buffer(dtype, (region.tasks.size, *target.shape), pinned=True)
    axes, index = loop_over(target.shape)
    start, ops = Constant(dtype, identity_of(combine, dtype)), stage.ops
    region.setup.append(
        Stage(axes, parts.at((region.task.size, *index)), start, ops=ops, is_helper=True)
    )
    axes, index = loop_over(parts.shape)
    total = Stage(
        axes, target.at(index[1:]), parts.at(index), combine, stage.updates, ops=ops, is_helper=True
    )
    total.finish, stage.finish = stage.finish, None
    stage.place, stage.updates = parts.at((region.task.size, *stage.index)), True
    return total
