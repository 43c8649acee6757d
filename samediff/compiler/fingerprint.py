"""All that the code of a scheduled stage depends on, so that repeated layers are generated once."""

from collections.abc import Sequence

from samediff.compiler.expressions import Apply, Buffer, Constant, Expr, Load, Lookup, walk
from samediff.compiler.schedule.blocks import blocks_of
from samediff.compiler.schedule.tiling import Span
from samediff.compiler.steps import Stage
from samediff.graph.sizes import Atom, Dim, format_size


def fingerprint(
    stage: Stage, buffers: Sequence[Buffer], symbols: Sequence[Atom]
) -> tuple[object, ...]:
    """`buffers` and `symbols` are the kernel's parameters, in order."""
    tiling = stage.tiling
    assert tiling is not None
    ends = [x for s in stage.with_riders for x in (s.place, s.value, s.finish)]
    nodes = list(walk(filter(None, ends)))
    numbers: dict[object, int] = {
        x: i for i, x in enumerate([*nodes, *buffers, *symbols, *stage.axes])
    }

    def name(atom: Atom) -> str:
        return f"<{numbers[atom.value if isinstance(atom, Lookup) else atom]}>"

    def sizes(*values: Dim) -> tuple[int | str, ...]:
        return tuple(n if isinstance(n, int) else format_size(n, name) for n in values)

    def described(node: Expr) -> object:
        detail: object = None
        if isinstance(node, Load):
            detail = numbers[node.buffer.memory], sizes(node.offset, *node.buffer.strides)
        elif isinstance(node, Apply | Constant):
            detail = node.op if isinstance(node, Apply) else repr(node.value)
        return type(node), node.dtype, detail, sizes(*node.sizes), *map(numbers.get, node.operands)

    def loop(span: Span) -> object:
        passes = tiling.unroll.get(span.axis), tiling.remainder_count(span)
        return numbers[span.axis], sizes(span.start, span.stop), span.multiple, span.most, passes

    shape = len(tiling.outer), numbers.get(tiling.vector), tiling.lanes, tiling.ways, tiling.hoists
    roots = [numbers.get(x) for x in (*ends, stage.alarm, *stage.ordered_axes)]
    modes = ((s.combine, s.updates) for s in stage.with_riders)
    kind = *modes, stage.clock, sizes(*stage.bounds.values()), len(symbols)
    return (
        *map(described, nodes),
        *map(loop, tiling.spans),
        shape,
        *roots,
        kind,
        blocks_of(stage, tiling),
    )
