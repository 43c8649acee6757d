"""Changes to a recorded graph. Each is carried out whole, or leaves the graph as it was."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from samediff.errors import DTypeError, GraphError, OutOfRangeError
from samediff.graph.dtypes import DataType, is_inexact, kind
from samediff.graph.function import DifferentialFunction
from samediff.graph.inference import infer_downstream
from samediff.graph.listing import Listing, Readers
from samediff.graph.scope import Scope
from samediff.graph.seams import operators
from samediff.graph.shapes import as_int
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable, VariableType

if TYPE_CHECKING:
    from samediff.graph.graph import Graph


class Edit:
    """Changes to leaves and arguments that can be undone, until the graph is found sound again.

    The time that they take depends only on what they reach.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._undo: list[tuple[Any, str, Any]] = []
        self._changed: set[SDVariable | DifferentialFunction] = set()

    @classmethod
    @contextmanager
    def of(cls, graph: Graph) -> Iterator[Self]:
        edit = cls(graph)
        try:
            with graph.entered():
                yield edit
                if edit._changed:
                    edit.settle()
        except BaseException:
            edit.undo()
            raise

    def set(self, owner: Any, attribute: str, value: Any) -> None:
        self._undo.append((owner, attribute, getattr(owner, attribute)))
        setattr(owner, attribute, value)

    def set_args(self, op: DifferentialFunction, args: Iterable[SDVariable]) -> None:
        former = op.args
        self.set(op, "args", tuple(args))
        self.graph.readers.note(op, former)
        self._changed.add(op)

    def set_leaf(self, leaf: SDVariable, attribute: str, value: Any) -> None:
        """Inference can read a constant, so the leaf's readers are inferred again."""
        self.set(leaf, attribute, value)
        self._changed.update([leaf, *self.graph.readers.of(leaf)])

    def settle(self) -> None:
        """Infer all that the changes reach."""
        graph = self.graph
        stale = [op for op in self._changed if isinstance(op, DifferentialFunction)]
        types = infer_downstream(graph, {}, stale)
        for loss in graph.losses:
            check_loss(loss, types.get(loss, loss.type).dtype)
        graph.retype(types)

    def undo(self) -> None:
        for owner, attribute, value in reversed(self._undo):
            setattr(owner, attribute, value)
        self.graph.readers = Readers(self.graph.ops)


class Rebuilding(Edit):
    """An edit that may also record, reorder and drop ops anywhere, and goes over them all."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._spare: set[DifferentialFunction] = set()
        self._places = {op: place for place, op in enumerate(graph.ops)}
        self._original = set(graph.variables.values())
        # Whatever is recorded during the edit goes into copies.
        self.set(graph, "variables", Listing(graph.variables))
        self.set(graph.names, "taken", graph.names.taken.copy())
        self._set_ops(graph.ops.copy())
        for attribute in ("losses", "random_streams"):
            self.set(graph, attribute, getattr(graph, attribute))

    def _set_ops(self, ops: list[DifferentialFunction]) -> None:
        self.set(self.graph, "ops", ops)
        self.graph.readers = Readers(ops)

    def replace_op(self, op: DifferentialFunction, results: Sequence[SDVariable]) -> None:
        """Compute the outputs of `op` as `results`, from the ops recorded since the last call.

        The outputs trade places with the results. So they keep their names and their readers, and
        functions that were made from them go on working.
        """
        outputs, traded = op.outputs, dict[SDVariable, SDVariable]()
        for old, new in zip(outputs, results, strict=True):
            if new is old:
                continue
            if new.creator is None or new.creator in self._places or new in traded:
                new = operators["identity"](new)
            traded |= {old: new, new: old}
        fresh = self.graph.ops[len(self._places) :]
        for other in fresh:
            self._places[other] = self._places[op]
            self.set_args(other, [traded.get(x, x) for x in other.args])
        for other in (op, *fresh):
            self._set_outputs(other, [traded.get(y, y) for y in other.outputs])
        self.drop_if_unread({op, *fresh} - {y.creator for y in outputs})

    def _set_outputs(self, op: DifferentialFunction, outputs: list[SDVariable]) -> None:
        self.set(op, "outputs", tuple(outputs))
        for y in outputs:
            self.set(y, "creator", op)
        _take_name(op)
        self._changed.add(op)

    def drop_if_unread(self, ops: Iterable[DifferentialFunction]) -> None:
        self._spare.update(ops)

    def settle(self) -> None:
        self._sort()
        dropped = self._drop()
        self.graph.variables.follow(self.graph.ops)
        self._changed.intersection_update(self.graph.ops)
        super().settle()
        _remove(dropped, self.graph)

    def undo(self) -> None:
        recorded = [x for x in self.graph.variables.values() if x not in self._original]
        super().undo()
        _remove(recorded, self.graph)
        for name, x in self.graph.variables.items():
            x.name = name
        for op in self.graph.ops:
            _take_name(op)

    def _sort(self) -> None:
        graph = self.graph
        edges = [
            (x.creator, op)
            for op in graph.ops
            if op in self._changed
            for x in op.dependencies()
            if x.creator is not None
        ]
        if not self._spare and all(source.serial < reader.serial for source, reader in edges):
            return
        serials = [op.serial for op in graph.ops]
        self._set_ops(_in_order(graph.ops, self._places))
        for op, serial in zip(graph.ops, serials):
            self.set(op, "serial", serial)

    def _drop(self) -> list[SDVariable]:
        graph = self.graph
        read = {*graph.losses, *graph.declared_outputs}
        kept, dropped = [], list[SDVariable]()
        for op in reversed(graph.ops):
            if op in self._spare and read.isdisjoint(op.outputs):
                dropped += op.outputs
            else:
                kept.append(op)
                read.update(op.dependencies())
        self._set_ops(kept[::-1])
        for y in dropped:
            graph.variables.remove(y)
            graph.names.taken.discard(y.name)
        return dropped


def _take_name(op: DifferentialFunction) -> None:
    if op.outputs:
        op.own_name = op.output.name


def _in_order(
    ops: list[DifferentialFunction], places: dict[DifferentialFunction, int]
) -> list[DifferentialFunction]:
    """Each op after those that it reads, and otherwise by its place."""
    import networkx  # It is slow to import.

    network: networkx.DiGraph[DifferentialFunction] = networkx.DiGraph()
    network.add_nodes_from(ops)
    edges = ((x.creator, op) for op in ops for x in op.dependencies() if x.creator)
    network.add_edges_from(edge for edge in edges if edge[0] in places)
    try:
        return list(networkx.lexicographical_topological_sort(network, places.__getitem__))
    except networkx.NetworkXUnfeasible:
        names = [repr(edge[0].own_name) for edge in networkx.find_cycle(network)]
        shown = names if len(names) <= 8 else [*names[:4], "...", *names[-3:]]
        cycle = " -> ".join([*shown, names[0]])
        raise GraphError(f"the edit would make a cycle: {cycle}") from None


def _remove(variables: Iterable[SDVariable], graph: Graph) -> None:
    """The user may still hold these variables, so they must fail when they are used."""
    nowhere = Scope(graph)
    nowhere.removed = True
    for x in variables:
        x.scope = nowhere


def replace_arg(op: DifferentialFunction, i: int, replacement: SDVariable) -> None:
    graph = op.output.graph
    for x in (op.output, replacement):
        require_listed(x, graph)
    if not -len(op.args) <= as_int(i, "the index") < len(op.args):
        raise op.blame(OutOfRangeError(f"it has {len(op.args)} arguments, so none has index {i}"))
    args = list(op.args)
    with Edit.of(graph) as edit:
        edit.set(replacement, "watched", replacement.watched or args[i].watched)
        args[i] = replacement
        edit.set_args(op, args)
        late, _ = ancestors([replacement], lambda x: not x.creator or x.creator.serial < op.serial)
        if op in late:
            _in_order(late, dict.fromkeys(late, 0))  # It raises, and names the cycle.
    _move_before(op, late, graph)


def _move_before(
    reader: DifferentialFunction, late: Sequence[DifferentialFunction], graph: Graph
) -> None:
    """Give later ops places just before `reader`, and numbers to match."""
    if not late:
        return
    graph.readers.catch_up()
    ops, serial = graph.ops, attrgetter("serial")
    for op in reversed(late):
        del ops[bisect_left(ops, op.serial, key=serial)]
    place = bisect_left(ops, reader.serial, key=serial)
    gap = reader.serial - (ops[place - 1].serial if place else -1)
    for distance, op in enumerate(reversed(late), 1):
        op.serial = reader.serial - gap * Fraction(distance, len(late) + 1)
    ops[place:place] = late
    graph.variables.follow(ops)


def set_role(graph: Graph, leaves: Iterable[SDVariable], role: VariableType) -> None:
    """Make variables constants, or constants variables."""
    with Edit.of(graph) as edit:
        for leaf in leaves:
            require_listed(leaf, graph)
            if leaf.value is None:
                raise GraphError(
                    f"{leaf.label} cannot become a {role.value}: it is of type"
                    f" {leaf.variable_type.value}, and stores no array"
                )
            check_trainable(role, leaf.dtype, leaf.name)
            if leaf.variable_type is role:
                continue
            edit.set_leaf(leaf, "variable_type", role)
            if role is VariableType.VARIABLE:  # Others may share the array of a constant.
                edit.set_leaf(leaf, "value", leaf.value.copy())


def require_listed(x: SDVariable, graph: Graph) -> None:
    if graph.find(x).scope is not graph:
        raise GraphError(f"{x.label} is inside a body, which edits do not reach")


def check_trainable(role: VariableType, dtype: DataType, name: str | None) -> None:
    if role is VariableType.VARIABLE and not is_inexact(dtype):
        raise DTypeError(
            f"variable {name!r} would be {dtype}, but only floats and complex numbers are trained",
            "Give it float values or a shape=, or make it a constant.",
        )


def check_loss(loss: SDVariable, dtype: DataType) -> None:
    if kind(dtype) != "f":
        raise DTypeError(f"a loss must be a float, but {loss.label} would be {dtype}")
