"""Inference for ops that are defined by a body, and the pass over a whole graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from heapq import heappop, heappush
from itertools import product
from typing import TYPE_CHECKING, Any

from samediff.errors import SameDiffError, ShapeError
from samediff.graph.dtypes import is_integer
from samediff.graph.function import DifferentialFunction, Revealed, claim_sizes
from samediff.graph.replay import Body
from samediff.graph.scope import Scope
from samediff.graph.seams import operators
from samediff.graph.shapes import replace_axis
from samediff.graph.sizes import Atom, Dim, Shape, Size, Symbol, substitute, unknowns
from samediff.graph.trees import leaves, map_tree
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType

if TYPE_CHECKING:
    from samediff.graph.graph import Graph

# The types of a body's results, and the form of the tuple that holds them.
Inferred = tuple[Sequence[TensorType], Any]
BodyCall = Callable[[Sequence[SDVariable]], Any]

_TRIED_RANKS = range(6)
_MOST_REMEMBERED = 4096


def infer_from_body(op: DifferentialFunction, body: BodyCall) -> Inferred:
    """Run `body` in a scratch scope, once for each distinct call in a graph."""
    remembered = op.args[0].graph.inferred if op.args else {}
    seen = list(map(_what_inference_sees, op.args))
    key = (type(op), repr(op.__dict__), *seen)
    if key not in remembered:
        # A body that reads any other constant, such as a mask, is remembered for that array only.
        unseen = [x for x, (_, _, known) in zip(op.args, seen) if known is None]
        general_key, key = key, (*key, *(id(x.value) for x in unseen))
        if key not in remembered:
            reads = [x.reads for x in unseen]
            found = _infer_afresh(op, body)
            arrays = [x.value for x, before in zip(unseen, reads) if x.reads != before]
            if len(remembered) > _MOST_REMEMBERED:
                remembered.clear()
            key = key if arrays else general_key
            # What is known by its address is kept alive, so that no other object takes that.
            remembered[key] = *found, op.__dict__, arrays
    types, form, private, *_ = remembered[key]
    if private:
        fresh: dict[Dim, Size] = {}
        types = [_with_fresh_sizes(t, private, fresh) for t in types]
    return types, form


def _infer_afresh(
    op: DifferentialFunction, body: BodyCall
) -> tuple[Sequence[TensorType], Any, list[Atom]]:
    scratch = Scope(op.scope, scratch=True)
    with scratch.entered():
        types, form = _run_on_any_rank(body, op.args, scratch)
    return types, form, _private_symbols(types, scratch)


def _what_inference_sees(x: SDVariable) -> tuple[TensorType, bool, tuple[Dim, ...] | None]:
    """A body may read a few integers as a shape, so what is known of their values counts too."""
    are_few = is_integer(x.dtype) and x.type.sizes is not None and isinstance(x.size, int)
    known = operators["known_sizes"](x) if are_few and int(x.size) <= 64 else None
    return x.type, x.variable_type is VariableType.CONSTANT, None if known is None else tuple(known)


def _private_symbols(types: Sequence[TensorType], scratch: Scope) -> list[Atom]:
    atoms = {atom for t in types for size in t.sizes or () for atom in unknowns(size)}
    sourced = [(atom, getattr(atom, "source", None)) for atom in atoms]
    return [a for a, source in sourced if source is not None and source.scope.is_inside(scratch)]


def _with_fresh_sizes(
    described: TensorType, private: list[Atom], fresh: dict[Dim, Size]
) -> TensorType:
    """Each axis that depends on something inside the body is a size that the op reveals."""
    if described.sizes is None:
        return described
    sizes = []
    for size in described.sizes:
        hidden = any(atom in private for atom in unknowns(size))
        sizes.append(fresh.setdefault(size, Revealed().size) if hidden else size)
    return described._replace(sizes=tuple(sizes))


def _run(body: BodyCall, args: Sequence[SDVariable]) -> Inferred:
    result = body(args)
    return [y.type for y in leaves(result)], map_tree(lambda _: None, result)


def _run_on_any_rank(body: BodyCall, args: Sequence[SDVariable], scratch: Scope) -> Inferred:
    """Try ranks for the arguments that have none, and keep what all the outcomes agree on."""
    unranked = list({x: None for x in args if x.type.sizes is None})
    if not unranked:
        return _run(body, args)
    outcomes: list[Inferred] = []
    failure: Exception = ShapeError("the arguments fit at no rank")
    # Two groups of arguments with a rank each keep the number of trials small.
    for first, rest in product(_TRIED_RANKS, _TRIED_RANKS if unranked[1:] else [0]):
        ranked = {x: _stand_in(x, rest if i else first, scratch) for i, x in enumerate(unranked)}
        try:
            outcomes.append(_run(body, [ranked.get(x, x) for x in args]))
        except SameDiffError as error:
            failure = error
    if not outcomes:
        raise failure
    types, form = outcomes[0]
    if any(len(others) != len(types) for others, _ in outcomes):
        reason = f"the number of results depends on the unknown rank of {unranked[0].label}"
        raise ShapeError(reason, "Give its placeholder a shape.")
    alternatives = zip(*(types for types, _ in outcomes))
    return list(map(_common_type, alternatives)), form


def _stand_in(x: SDVariable, rank: int, scratch: Scope) -> SDVariable:
    stand_in = SDVariable(scratch, x.type)
    stand_in.type = x.type._replace(sizes=tuple(Symbol(None, stand_in).size for _ in range(rank)))
    return stand_in


def _common_type(types: Sequence[TensorType]) -> TensorType:
    elements = [t.element for t in types if t.element]
    element = _common_type(elements) if elements else None
    return types[0]._replace(sizes=_common_shape(types), element=element)


def _common_shape(types: Sequence[TensorType]) -> Shape | None:
    shapes = [t.sizes for t in types if t.sizes is not None]
    if len(shapes) < len(types) or len({len(shape) for shape in shapes}) > 1:
        return None
    return tuple(max(sizes, key=lambda n: isinstance(n, Size)) for sizes in zip(*shapes))


def infer_with(op: DifferentialFunction, types: Sequence[TensorType]) -> Sequence[TensorType]:
    """The types that `op` would give if its arguments had these."""
    scratch = Scope(op.scope, scratch=True)
    args = [x if x.type == t else SDVariable(scratch, t) for x, t in zip(op.args, types)]
    for x, stand_in in zip(op.args, args):
        stand_in.name = x.name
    trial = op.placed(scratch, tuple(args))
    trial.site = op.site
    try:
        with scratch.entered():
            return trial.infer()
    except SameDiffError as error:
        raise trial.blame(error) from None


def infer_downstream(
    graph: Graph,
    changes: Mapping[SDVariable, TensorType],
    edited: Iterable[DifferentialFunction] = (),
) -> dict[SDVariable, TensorType]:
    """The greedy pass: every type that differs once `changes` are made. It changes nothing."""
    types, stale = dict(changes), set[DifferentialFunction]()
    pending: list[tuple[Any, int, DifferentialFunction]] = []
    in_use = cache(lambda: set(_symbols_in_properties(graph.ops)))

    def mark(ops: Iterable[DifferentialFunction]) -> None:
        for op in ops:
            if op not in stale:
                stale.add(op)
                heappush(pending, (op.serial, len(stale), op))

    mark([*edited, *(op for x in changes for op in graph.readers.of(x))])
    while pending:
        op = heappop(pending)[-1]
        changed = _changed_types(op, [types.get(x, x.type) for x in op.args], in_use)
        types.update(changed)
        mark(reader for y in changed for reader in graph.readers.of(y))
    return types


def infer_again(op: DifferentialFunction) -> dict[SDVariable, TensorType]:
    """The types of its outputs that differ now that `op` alone has been changed."""
    return _changed_types(op, [x.type for x in op.args], lambda: set(_symbols_in_properties([op])))


def _changed_types(
    op: DifferentialFunction, given: Sequence[TensorType], in_use: Callable[[], set[Atom]]
) -> dict[SDVariable, TensorType]:
    inferred = infer_with(op, given)
    if len(inferred) != len(op.outputs):
        raise op.blame(ShapeError("the change would alter its number of results"))
    inferred = _with_former_symbols(op, inferred, in_use)
    return {y: t for y, t in zip(op.outputs, inferred) if t != y.type}


def _with_former_symbols(
    op: DifferentialFunction, inferred: Sequence[TensorType], in_use: Callable[[], set[Atom]]
) -> list[TensorType]:
    """A size that `op` reveals keeps its symbol, through which other ops may refer to it."""
    types, former = list(inferred), dict[Atom, Dim]()
    for i, axis, symbol in op.revealed_sizes():
        sizes = types[i].sizes
        if sizes is None or len(sizes) != op.outputs[i].ndim:
            if symbol in in_use():
                raise op.blame(
                    ShapeError("the change would alter its rank, but its sizes are used")
                )
            continue
        atom = getattr(sizes[axis], "atom", None)
        if isinstance(atom, Revealed) and atom.source is None and atom not in former:
            former[atom] = symbol.size
        elif symbol in in_use() and op.outputs[i].sizes[axis] == symbol.size:
            types[i] = types[i]._replace(sizes=replace_axis(sizes, axis, symbol.size))
    for i, y in enumerate(op.outputs):
        sizes = types[i].sizes
        if former and sizes is not None:
            types[i] = types[i]._replace(sizes=tuple(substitute(n, former) for n in sizes))
        claim_sizes(y, types[i])
    return types


def _symbols_in_properties(ops: Iterable[DifferentialFunction]) -> Iterator[Atom]:
    for op in ops:
        for leaf in leaves(list(op.__dict__.values())):
            if isinstance(leaf, Body):
                yield from _symbols_in_properties(leaf.ops)
            elif isinstance(leaf, Size):
                yield from unknowns(leaf)
