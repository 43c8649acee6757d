"""The amount of work that decides how many threads take part in a region."""

from collections.abc import Container, Mapping

from samediff.compiler.expressions import Buffer, Storage
from samediff.compiler.schedule.rows import SECOND_LEVEL_CACHE
from samediff.compiler.steps import Region
from samediff.graph.sizes import Dim, min_size, nominal, product

# Threads that take short steps side by side keep fetching each other's part of the stacks.
_MOST_COUNTED_PASSES = 6
# A thread is worth this much less work if nothing has to go from core to core.
_WITHOUT_TRAFFIC = 3
_WORK_FOR_A_PASSED_BYTE = 4
# They stay in the cache of the core that read them last time.
_UNCHANGING = (Storage.INPUT, Storage.CONSTANT)


def set_paces(regions: Mapping[Region, Container[Buffer]]) -> None:
    """`regions` come with the buffers that only they touch.

    Those over the same rows use equally many threads, so that each finds its rows in cache.
    """
    paces = {region: _pace(region, local) for region, local in regions.items()}
    heaviest = {r.rows: paces[r] for r in sorted(regions, key=lambda r: nominal(paces[r]))}
    for region in regions:
        region.pace = heaviest[region.rows]


def _pace(region: Region, local: Container[Buffer]) -> Dim:
    work = region.work_of_pass * min_size(region.passes, _MOST_COUNTED_PASSES)
    passed = streamed = 0
    accesses = {x.buffer: x for stage in region.members for x in (stage.place, *stage.loads)}
    for buffer, x in accesses.items():
        visited = product(axis.extent for axis in x.axes)
        nbytes = min(nominal(visited), nominal(product(buffer.shape)))
        if buffer.memory.storage in _UNCHANGING:
            streamed += nbytes * x.dtype.itemsize
        elif buffer not in local:
            passed += nbytes * x.dtype.itemsize
    # More cores also bring more cache.
    gain = nominal(work) + streamed // 4 * (streamed > SECOND_LEVEL_CACHE // 2)
    gain -= _WORK_FOR_A_PASSED_BYTE * passed
    return work * max(round(_WITHOUT_TRAFFIC * gain / max(nominal(work), 1)), 1)
