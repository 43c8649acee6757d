"""Recording the nodes of a source graph, each by the rule for its op."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from samediff.errors import FileFormatError, SameDiffError, UnsupportedError
from samediff.formats.dataflow.nodes import Function, Node, Nodes, Opaque, Port
from samediff.formats.dataflow.recovery import (
    FORWARD,
    MARKERS,
    PARAMETER,
    Branch,
    Loop,
    recover_structure,
)
from samediff.formats.importing.builder import DeclaredShape, GraphBuilder
from samediff.formats.importing.control_flow import branch, loop
from samediff.formats.importing.guard import importing_node
from samediff.formats.importing.idioms import in_dtype
from samediff.formats.importing.order import in_order
from samediff.formats.importing.rules import Rules
from samediff.graph.dtypes import Array, DataType
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base, math
from samediff.ops.tensor_array import TensorArray

type Value = SDVariable | TensorArray | Opaque


class Assertion(NamedTuple):
    """What a rule returns to make each node that waits for its own fail unless `holds`."""

    holds: SDVariable
    message: str


class _Outcome(NamedTuple):
    values: Sequence[Value]
    # For the nodes that wait for this one.
    assertions: Sequence[Assertion] = ()


type _Known = MutableMapping[str, _Outcome]


class Translator:
    """Records one graph or one call of a function, with `rules` for all but its control flow."""

    def __init__(
        self,
        rules: Rules,
        builder: GraphBuilder,
        nodes: Nodes,
        functions: Mapping[str, Function] | None = None,
        callers: Sequence[str] = (),
    ) -> None:
        self._rules, self._builder, self._functions = rules, builder, functions or {}
        self._nodes, outermost = recover_structure(nodes)
        self._outermost = dict.fromkeys(outermost)
        self._callers = callers
        self._leaves: dict[str, SDVariable] = {}
        self._assertions_met = 0

    def record_graph(self) -> dict[Port, SDVariable]:
        """Record everything, and give the tensors that lie outside loops and branches."""
        known: _Known = {}
        with self._builder.graph.entered():
            self._evaluate(self._outermost, known)
        return {
            Port(name, i): x
            for name in self._outermost
            for i, x in enumerate(known[name].values)
            if isinstance(x, SDVariable)
        }

    def call(self, name: str, arguments: Sequence[Value]) -> list[Value]:
        """The results of a function of the source's library."""
        function = self._functions.get(name)
        if function is None or len(function.parameters) != len(arguments):
            raise FileFormatError(f"there is no function {name!r} of {len(arguments)} arguments")
        if name in self._callers:
            raise UnsupportedError(f"the function {name!r} calls itself")
        callers = (*self._callers, name)
        callee = Translator(self._rules, self._builder, function.nodes, self._functions, callers)
        results = callee._within({}, function.results, function.parameters, arguments)
        self._assertions_met += callee._assertions_met
        return results

    def constant(self, name: str, value: Array) -> SDVariable:
        if self._callers:
            return constant(value)
        return self._leaf(name, partial(self._builder.constant, name, value))

    def placeholder(self, name: str, dtype: DataType, shape: DeclaredShape) -> SDVariable:
        return self._leaf(name, partial(self._builder.placeholder, name, dtype, shape))

    def _leaf(self, name: str, make: Callable[[], SDVariable]) -> SDVariable:
        # The test and the body of a loop may both ask for it.
        if name not in self._leaves:
            self._leaves[name] = make()
        return self._leaves[name]

    def _within(
        self,
        outer: _Known,
        results: Sequence[Port],
        parameters: Sequence[str] = (),
        arguments: Sequence[Value] = (),
    ) -> list[Value]:
        known = ChainMap({p: _Outcome([x]) for p, x in zip(parameters, arguments)}, outer)
        self._evaluate([port.node for port in results], known)
        return [_value_at(port, known) for port in results]

    def _evaluate(self, targets: Iterable[str], known: _Known) -> None:
        for name in in_order(targets, lambda n: () if n in known else self._nodes[n].needs):
            if name not in known:
                node = self._nodes[name]
                with importing_node(node.op, name):
                    known[name] = self._outcome(node, known)

    def _outcome(self, node: Node, known: _Known) -> _Outcome:
        met_before = self._assertions_met
        results = self._record(node, [_value_at(port, known) for port in node.inputs], known)
        values = [x for x in results if not isinstance(x, Assertion)]
        made = [x for x in results if isinstance(x, Assertion)]
        if self._assertions_met > met_before:
            made += map(_having_run, [x for x in values if isinstance(x, SDVariable)][:1])
        self._assertions_met += len(made)
        awaited = self._awaited_by(node, known)
        if node.name not in self._leaves:
            for assertion in awaited:
                values = [_asserting(x, assertion) for x in values]
            if not self._callers and node.name in self._outermost:
                values = [self._named(x, node.output_name(i)) for i, x in enumerate(values)]
        passed_on = known[node.inputs[0].node].assertions if node.op == FORWARD else ()
        return _Outcome(values, [*awaited, *made, *passed_on])

    def _awaited_by(self, node: Node, known: _Known) -> list[Assertion]:
        if isinstance(node, Loop | Branch):
            return []  # What they wait for is awaited again by the nodes inside.
        # A leaf cannot fail, so those who read it do so in its place.
        names = [*node.after, *(port.node for port in node.inputs if port.node in self._leaves)]
        return list({id(a): a for name in names for a in known[name].assertions}.values())

    def _named(self, value: Value, name: str) -> Value:
        return self._builder.named(value, name) if isinstance(value, SDVariable) else value

    def _record(self, node: Node, inputs: list[Value], known: _Known) -> list[Any]:
        if isinstance(node, Loop):
            test, step = (
                partial(self._within, known, ports, node.state)
                for ports in ([node.predicate], node.following)
            )
            return repeat(inputs, test, step)
        if isinstance(node, Branch):
            if_false, if_true = (partial(self._within, known, side) for side in node.sides)
            return choose(inputs[0], if_true, if_false)
        if node.op == FORWARD:
            return inputs
        if node.op == PARAMETER:
            raise UnsupportedError("it is read from outside its loop")
        return self._by_rule(node, inputs)

    def _by_rule(self, node: Node, inputs: list[Value]) -> list[Any]:
        try:
            results = self._rules.apply(node.op, inputs, node.attributes, Context(self, node))
        except (AttributeError, TypeError) as error:
            if isinstance(error, SameDiffError) or not any(isinstance(x, Opaque) for x in inputs):
                raise
            raise UnsupportedError("it cannot take text or a handle here") from error
        for i, (y, dtype) in enumerate(zip(results, node.output_dtypes)):
            if isinstance(y, SDVariable) and dtype is not None:
                results[i] = in_dtype(y, dtype)
        return results


class Context(NamedTuple):
    """What a rule with a `node` parameter gets."""

    translator: Translator
    source: Node


def require_supported(rules: Rules, graphs: Iterable[Nodes]) -> None:
    """Raise one error that lists all the ops of `graphs` that cannot be translated."""
    ops = (node.op for nodes in graphs for node in nodes.values())
    rules.require_supported(op for op in ops if op not in (*MARKERS, PARAMETER))


def repeat(
    initial: Sequence[Value],
    test: Callable[[Sequence[Value]], Sequence[Value]],
    step: Callable[[Sequence[Value]], Sequence[Value]],
) -> list[Value]:
    """A loop over values, of which the opaque ones stay as they are."""

    def restored(state: Sequence[Value]) -> list[Value]:
        supply = iter(state)
        return [x if isinstance(x, Opaque) else next(supply) for x in initial]

    def carried(values: Sequence[Value]) -> list[Value]:
        return [x for x in values if not isinstance(x, Opaque)]

    final = loop(
        carried(initial),
        lambda *state: truth(test(restored(state))[0]),
        lambda *state: carried(step(restored(state))),
    )
    return restored(final)


def choose(
    predicate: Value, if_true: Callable[[], list[Value]], if_false: Callable[[], list[Value]]
) -> list[Value]:
    """A branch over values, of which the opaque ones lose their text."""

    def carried(side: Callable[[], list[Value]]) -> Callable[[], list[Value | None]]:
        return lambda: [None if isinstance(x, Opaque) else x for x in side()]

    results = branch(truth(predicate), carried(if_true), carried(if_false))
    return [Opaque() if x is None else x for x in results]


def truth(x: Value) -> SDVariable:
    if not isinstance(x, SDVariable):
        raise UnsupportedError("a condition must be a number or a truth value")
    if x.dtype == bool:
        return x
    return base.size(x) > 0 if x.type.sizes else x != 0


def _value_at(port: Port, known: _Known) -> Value:
    values = known[port.node].values
    if not 0 <= port.output < len(values):
        raise UnsupportedError(f"result {port.output} of {port.node!r} is not available")
    return values[port.output]


def _asserting(x: Value, assertion: Assertion) -> Value:
    return base.assert_that(x, *assertion) if isinstance(x, SDVariable) else x


def _having_run(result: SDVariable) -> Assertion:
    """Always true, but known only after the assertions on the way to `result`."""
    return Assertion(math.count_non_zero(result) >= 0, "")
