"""From a request to a plan: composites become primitives, and gradients become ops."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from samediff.errors import FeedError, ShapeError
from samediff.graph.replay import Replayer
from samediff.graph.shapes import require_same_shape
from samediff.graph.sizes import (
    NOMINAL_SIZE,
    Atom,
    Dim,
    Shape,
    Size,
    Symbol,
    substitute,
    terms_of,
    unknowns,
)
from samediff.graph.traversal import ancestors
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType, constant
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.control import nested_ops
from samediff.ops.primitives.indexing import SizeValue
from samediff.ops.primitives.movement import broadcast, reshaped
from samediff.passes.plan import Plan, Request
from samediff.passes.workbench import Expansion

# For each input and axis a size to compile in, or None to leave an open axis open.
FixedSizes = Sequence[Sequence[int | None]]


def expand(
    request: Request,
    fixed: FixedSizes,
    kind: type[Expansion] = Expansion,
    example: Sequence[Sequence[int]] | None = None,
) -> Plan:
    """The plan for feeds of these ranks and fixed sizes, and about as large as the `example`.

    Open axes that meet are taken to be equal. Each equality that can be solved removes a symbol,
    and the graph is expanded again; the others become the plan's conditions.
    """
    sizes: dict[Atom, Dim] = {}
    example = example or [[0] * len(shape) for shape in fixed]
    shapes = [_input_shape(*fed, sizes) for fed in zip(request.inputs, fixed, example)]
    while True:
        shapes = [tuple(substitute(n, sizes) for n in shape) for shape in shapes]
        plan = _expand_once(request, shapes, sizes, kind)
        if not _solve(plan.conditions, sizes):
            _require_fed_sizes(plan)
            return plan


def _input_shape(
    x: SDVariable, fixed: Sequence[int | None], example: Sequence[int], sizes: dict[Atom, Dim]
) -> Shape:
    shape: list[Dim] = []
    for declared, given, seen in zip(x.type.sizes or [None] * len(fixed), fixed, example):
        symbol = declared.atom if isinstance(declared, Size) else None
        if isinstance(declared, int):
            shape.append(declared)
        elif isinstance(symbol, Symbol):
            shape.append(sizes.setdefault(symbol, _fed_size(symbol.name, given, seen)))
        else:
            shape.append(_fed_size(None, given, seen))
    return tuple(shape)


def _fed_size(name: str | None, given: int | None, seen: int) -> Dim:
    """A power of four lets similar sizes share cached code. A small call may be only a trial."""
    typical = max(4 ** (seen.bit_length() // 2), NOMINAL_SIZE)
    return Symbol(name, typical=typical).size if given is None else given


def _expand_once(
    request: Request, shapes: Sequence[Shape], sizes: Mapping[Atom, Dim], kind: type[Expansion]
) -> Plan:
    wanted = [*request.outputs, *request.updates.values()]
    stored: dict[SDVariable, SDVariable] = {}

    def copy_of(x: SDVariable) -> SDVariable:
        return stored.setdefault(x, SDVariable(bench, x.type, VariableType.VARIABLE, value=x.value))

    bench = kind(sizes, request.training, lambda: copy_of(wanted[0].graph.random_state))
    inputs = [
        SDVariable(bench, TensorType(x.dtype, shape), VariableType.PLACEHOLDER)
        for x, shape in zip(request.inputs, shapes)
    ]
    with bench.entered():
        replayer = Replayer()
        for old, new in zip(request.inputs, inputs):
            replayer.bind(old, new)
        ops, frontier = ancestors(wanted, set(request.inputs).__contains__)
        for leaf in frontier:
            if leaf.variable_type is VariableType.VARIABLE and leaf not in replayer.variables:
                replayer.bind(leaf, copy_of(leaf))
            replayer.variable(leaf)
        replayer.run(ops)
        updates = {copy_of(x): _fitted(replayer.variable(y), x) for x, y in request.updates.items()}
        outputs = [replayer.variable(y) for y in request.outputs]
        # Only a call that really draws random values counts: inference leaves the stream alone.
        state = stored.get(wanted[0].graph.random_state) if wanted else None
        if state is not None and state in set(ancestors([*outputs, *updates.values()])[1]):
            updates[state] = state + constant([0, 1], state.dtype)
    return Plan(inputs, outputs, updates, list(bench.assumptions))


def _fitted(value: SDVariable, target: SDVariable) -> SDVariable:
    value = broadcast(value, target.sizes) if value.type.weak else value
    require_same_shape(value.sizes, target.sizes, "the update", target.label)
    return reshaped(as_type(value, target.dtype), target.sizes)


def _solve(conditions: Iterable[Dim], sizes: dict[Atom, Dim]) -> bool:
    """Add what `conditions` say of single symbols to `sizes`; tell whether there was anything."""
    solved = False
    for condition in conditions:
        remaining = substitute(condition, sizes)
        # Anonymous symbols give way first, so that named ones stay in messages.
        for symbol in sorted(
            unknowns(remaining), key=lambda s: (bool(getattr(s, "name", "")), -s.serial)
        ):
            factor = terms_of(remaining).get((symbol,), 0)
            value = symbol.size - factor * remaining
            if abs(factor) == 1 and symbol not in unknowns(value):
                if isinstance(value, int) and value < 0:
                    raise ShapeError("no sizes fit")
                sizes.update({s: substitute(n, {symbol: value}) for s, n in sizes.items()})
                sizes[symbol], solved = value, True
                break
    return solved


def _require_fed_sizes(plan: Plan) -> None:
    """An axis name may be used in a shape although no needed placeholder has it."""
    shapes = (y.sizes for op in nested_ops(plan.ops) for y in op.outputs)
    values = (op.size for op in nested_ops(plan.ops) if isinstance(op, SizeValue))
    for size in (*chain.from_iterable(shapes), *values, *plan.conditions):
        for symbol in unknowns(size):
            if symbol not in plan.symbols and getattr(symbol, "source", None) is None:
                raise FeedError(
                    f"the size of axis {symbol!r} is needed, but no feed has that axis",
                    "Feed a placeholder that has it.",
                )
