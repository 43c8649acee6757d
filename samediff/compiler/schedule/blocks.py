"""Cuts a long sum into blocks, which bounds its error and keeps a product's operands in cache."""

import math
from typing import NamedTuple

from samediff.compiler.expressions import Load
from samediff.compiler.schedule.rows import FIRST_LEVEL_CACHE, LINE
from samediff.compiler.schedule.tiling import Tiling
from samediff.compiler.steps import Stage
from samediff.graph.dtypes import FLOAT32
from samediff.graph.sizes import nominal, product

# After this many terms a sum is added to a total, and starts again.
_BLOCK = 128
_BLOCK_OF_PRODUCTS = 1024
# Fewer terms would not make up for adding a tile to its target.
_SHORTEST_BLOCK = 64
# A float32 total of more blocks would lose accuracy.
_MOST_BLOCKS = 1024


class Blocks(NamedTuple):
    # Which inner loop is cut, and into what lengths.
    loop: int
    length: int
    # A product's tile fills the registers, so its totals are in the target, and the loop over the
    # blocks goes outermost. Other totals are float64 variables.
    in_target: bool


def blocks_of(stage: Stage, tiling: Tiling) -> Blocks | None:
    is_float = stage.value.dtype.kind == "f"
    if stage.combine != "add" or not stage.reduced_axes or not is_float or stage.triangle:
        return None
    if (
        not stage.sums_products
        or stage.riders
        or all(span.axis is not tiling.vector for span in tiling.outer)
    ):
        return _cut(tiling, _BLOCK)
    for terms in (_terms_in_cache(stage, tiling), _BLOCK_OF_PRODUCTS):
        blocks = _cut(tiling, terms)
        if blocks and not stage.finish and (stage.updates or blocks.loop == 0):
            return blocks._replace(in_target=True)
    return _cut(tiling, _BLOCK_OF_PRODUCTS)


def _cut(tiling: Tiling, terms: int) -> Blocks | None:
    """Blocks of at most so many terms for each accumulator, unless one block holds them all."""
    room = terms * tiling.ways
    for i, span in reversed(list(enumerate(tiling.inner))):
        lanes, width = tiling.step(span.axis), tiling.width(span.axis)
        steps = math.inf if span.most is None else -(-span.most // lanes)
        if steps > room:
            return Blocks(i, max(room * lanes // width, 1) * width, in_target=False)
        room //= int(steps)
    return None


def _terms_in_cache(stage: Stage, tiling: Tiling) -> int:
    """How many terms of a tile the first-level cache holds, if each has lines of its own."""
    each = sum(_spread(load, tiling) for load in stage.loads)
    depth = math.prod(span.typical for span in tiling.inner)
    in_all = nominal(product(axis.extent for axis in stage.reduced_axes))
    is_delicate = stage.value.dtype == FLOAT32 and in_all > _MOST_BLOCKS * _SHORTEST_BLOCK
    if depth * each <= FIRST_LEVEL_CACHE or is_delicate:
        return _BLOCK_OF_PRODUCTS
    count = -(-depth // max(3 * FIRST_LEVEL_CACHE // (4 * each), _SHORTEST_BLOCK))
    return min(-(-depth // (4 * count)) * 4, _BLOCK_OF_PRODUCTS)


def _spread(load: Load, tiling: Tiling) -> int:
    """The bytes of cache that each term takes, for an operand that is walked across its rows."""
    stride = load.stride_along(tiling.inner[-1].axis)
    step = abs(nominal(stride or 0)) * load.dtype.itemsize
    width = math.prod(tiling.width(s.axis) for s in tiling.outer if s.axis in load.axes)
    piece = width * load.dtype.itemsize + LINE
    # Steps of a large power of two keep landing in the same few sets.
    return max(piece, math.gcd(step, 4096)) if step > piece else 0
