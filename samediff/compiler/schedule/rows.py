"""How a region's rows are cut into tiles, and how its temporaries hold a tile."""

import math
from dataclasses import replace

from samediff.compiler.expressions import (
    Axis,
    Buffer,
    Storage,
    Window,
    substitute_tasks,
)
from samediff.compiler.schedule.regions import cuts_across, row_position
from samediff.compiler.schedule.tiling import Span
from samediff.compiler.steps import Region, Stage
from samediff.graph.sizes import Dim, ceil_divide, max_size, min_size, nominal, product

LINE = 64
FIRST_LEVEL_CACHE = 32 << 10
SECOND_LEVEL_CACHE = 1 << 20
# The work on a tile that makes up for calling one stage, and for fetching one shared byte from the
# second-level cache or from beyond it.
_WORK_FOR_A_CALL = 20_000
_WORK_FOR_A_BYTE = 10
_WORK_FOR_A_FAR_BYTE = 120
_LARGEST_QUANTUM = 32
# There may be very few open rows, so heavy ones are shared out singly.
_HEAVIEST_QUANTUM = 10_000_000
# With fewer vectors of rows, a product would wait for its loads, or for its sums across lanes.
_VECTORS_IN_A_PRODUCT = 4
_VECTORS_IN_A_SUM = 32
# Memory is fetched ahead only along pieces of about this many elements.
_SHORTEST_PIECE = 1024


def cut_rows(region: Region, threads: int, lanes: int, rows_last: bool) -> None:
    """Set the tile: as small as suits the cache, but large enough to pay for its overheads."""
    rows, each = max(nominal(region.rows), 1), row_bytes(region)
    largest_quantum = 1 << max(rows // threads, 1).bit_length() - 1
    least_quantum = min(_natural_quantum(region, lanes, rows_last), largest_quantum)
    room = SECOND_LEVEL_CACHE // max(nominal(each), 1)
    needs = [_rows_for_stage(*member, lanes, rows_last, room) for member in region.members.items()]
    fill = FIRST_LEVEL_CACHE / max(nominal(each), 1) / 2
    wanted = max(fill, _rows_for_overheads(region), least_quantum, *needs)
    tile = 1 << (math.ceil(wanted) - 1).bit_length()
    region.quantum = min(tile, _LARGEST_QUANTUM)
    while region.quantum > least_quantum and _splits_unevenly(region, threads):
        region.quantum //= 2
    if isinstance(each, int):
        share = _largest_share(region, threads)
        region.tile = min(tile, share) if isinstance(region.rows, int) else tile
    else:
        # Rows may turn out far shorter than estimated, but no more of them need room than exist.
        fitting = tile * nominal(each) // (region.quantum * each)
        quanta = min_size(fitting, ceil_divide(region.rows, region.quantum))
        region.tile = region.quantum * max_size(quanta, 1)


def _rows_for_overheads(region: Region) -> float:
    """The rows whose work makes up for the calls, and for fetching what all rows share."""
    shared = sum(map(nominal, _bytes_by_buffer(region, with_rows=False).values()))
    per_byte = _WORK_FOR_A_FAR_BYTE if shared > SECOND_LEVEL_CACHE // 2 else _WORK_FOR_A_BYTE
    per_row = max(nominal(region.work_of_pass) / max(nominal(region.rows), 1), 1)
    return (per_byte * shared + _WORK_FOR_A_CALL * len(region.members)) / per_row


def _rows_for_stage(stage: Stage, axis: Axis, lanes: int, rows_last: bool, room: int) -> int:
    """The rows that a stage needs if its vectors lie along them. `room` rows fill the cache."""
    if not rows_last and cuts_across(stage, axis):
        return _SHORTEST_PIECE
    if not stage.sums_products:
        return 1
    if axis in stage.place.axes:
        is_along = rows_last or stage.place.stride_along(axis) == 1
        return _VECTORS_IN_A_PRODUCT * lanes * is_along
    is_along = all(x.stride_along(axis) == 1 for x in stage.loads if x.axes)
    return min(_VECTORS_IN_A_SUM * lanes, room // 4) * (is_along and len(stage.place.axes) > 1)


def _natural_quantum(region: Region, lanes: int, rows_last: bool) -> int:
    """A vector, if rows lie side by side anywhere; else enough to fill a tile of registers."""
    accesses = [(x, axis) for s, axis in region.members.items() for x in (s.place, *s.loads)]
    are_adjacent = any(x.stride_along(axis) == 1 for x, axis in accesses if not x.buffer.window)
    each = nominal(row_bytes(region))
    if rows_last or (are_adjacent and each < SECOND_LEVEL_CACHE // 64):
        return lanes
    gains = any(stage.sums_products or stage.running for stage in region.members)
    return 4 if gains and each < SECOND_LEVEL_CACHE // 8 else 1


def _splits_unevenly(region: Region, threads: int) -> bool:
    if not isinstance(region.rows, int):
        work = region.quantum * nominal(region.work) / max(nominal(region.rows), 1)
        return region.quantum > 8 or work > _HEAVIEST_QUANTUM
    return _largest_share(region, threads) * threads > 1.04 * region.rows


def _largest_share(region: Region, threads: int) -> int:
    return -(-nominal(region.rows) // (threads * region.quantum)) * region.quantum


def row_span(region: Region, axis: Axis, threads: int) -> Span:
    rows, quantum = region.rows, region.quantum
    most = region.tile if isinstance(region.tile, int) else None
    typical = max(min(nominal(region.tile), _largest_share(region, threads), nominal(rows)), 1)
    span = Span(axis, region.first.size, region.last.size, 1, typical, most)
    if not isinstance(rows, int):
        return span
    # Of few tiles, the ragged last one is likely to be the slowest.
    is_ragged = rows <= threads * typical and quantum < typical < rows
    return replace(
        span,
        multiple=math.gcd(quantum, rows),
        typical=typical - (-rows % quantum if is_ragged else 0),
        quantum=quantum,
        excess=rows % quantum,
    )


def hold_one_tile(region: Region, buffer: Buffer, axis: int) -> None:
    """Lines of rows that are a large power of two long would compete for the same cache sets."""
    rows, is_innermost = region.tile, buffer.order[-1] == axis and not buffer.panel
    if is_innermost and isinstance(rows, int) and rows * buffer.dtype.itemsize % 1024 == 0:
        rows += LINE // buffer.dtype.itemsize
    buffer.storage, buffer.window = Storage.PRIVATE, Window(axis, region.first.size, rows)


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
                elements = substitute_tasks(min(visited, held, key=nominal))
                found.setdefault(x.buffer, elements * x.dtype.itemsize)
    return found
