"""From a FlatGraph to a graph with its losses and its training state."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from samediff.errors import FileFormatError
from samediff.formats.dataflow.nodes import Node, Nodes, Port, by_name
from samediff.formats.dataflow.translation import Translator, require_supported
from samediff.formats.flatbuffers import legacy_ops
from samediff.formats.flatbuffers.schema import FlatGraph, FlatNode, FlatVariable, Role, read_graph
from samediff.formats.flatbuffers.table import RULES
from samediff.formats.flatbuffers.training import restore_training
from samediff.formats.importing.builder import DeclaredShape, GraphBuilder
from samediff.formats.importing.guard import expect_nodes
from samediff.graph.dtypes import DataType, is_inexact
from samediff.training.state import TrainingState

_CUSTOM, _CONTROL_FLOW = 21, 119
_MARKERS = {
    30: "Switch",
    60: "Merge",
    70: "LoopCond",
    80: "NextIteration",
    90: "Exit",
    100: "Enter",
}
# For each op that fills a TensorArray, which input it takes the values from.
_WRITERS = {"tensorarraywritev3": 2, "tensorarrayscatterv3": 2, "tensorarraysplitv3": 1}


def import_model(
    data: bytes, state: TrainingState, input_shapes: Mapping[str, DeclaredShape]
) -> None:
    """Record a FlatGraph in the empty graph of `state`."""
    flat, graph = read_graph(data), state.graph
    nodes = _Reader(flat).nodes()
    require_supported(RULES, [nodes])
    expect_nodes(len(nodes))
    builder = GraphBuilder(graph, [x.name for x in flat.variables], input_shapes)
    tensors = Translator(RULES, builder, nodes).record_graph()
    read = {port for node in nodes.values() for port in node.inputs}
    stored = [graph.variables.get(x.name) for x in flat.variables if x.role is Role.VARIABLE]
    builder.finish(
        [x for port, x in tensors.items() if port not in read and x.creator is not None],
        weights=(),
        trainable=[x.name for x in stored if x is not None and is_inexact(x.dtype)],
    )
    graph.set_loss_variables(flat.losses)
    if flat.training_config:
        restore_training(state, flat.training_config, flat.updater_state)


class _Reader:
    """A node for each op and each leaf. It is named after its first result, as in TensorFlow."""

    def __init__(self, flat: FlatGraph) -> None:
        self._flat = flat
        self._variables = {x.key: x for x in flat.variables}
        self._results: dict[int, list[FlatVariable]] = defaultdict(list)
        for key, x in sorted(self._variables.items(), key=lambda item: item[0]):
            self._results[key[0]].append(x)
        self._names = {op.id: f"^{op.name}" for op in flat.nodes}
        self._names |= {number: results[0].name for number, results in self._results.items()}
        self._by_variable = {x.name: self._names[x.key[0]] for x in flat.variables}
        self._by_op = self._by_variable | {op.name: self._names[op.id] for op in flat.nodes}

    def nodes(self) -> Nodes:
        leaves = [self._leaf(x) for x in self._flat.variables if x.role is not Role.ARRAY]
        nodes = by_name([*leaves, *map(self._op, self._flat.nodes)])
        for op in self._flat.nodes:
            if op.op_name in _WRITERS and len(op.inputs) == 4:
                written = self._variables.get(op.inputs[_WRITERS[op.op_name]])
                _set_element_dtype(nodes, self._names[op.id], written and written.dtype)
        return nodes

    def _leaf(self, x: FlatVariable) -> Node:
        after = _look_up(x.after, self._by_op)
        if x.role is Role.PLACEHOLDER:
            return Node(x.name, "Placeholder", (), after, {"dtype": x.dtype, "shape": x.shape})
        if x.value is None:
            raise FileFormatError(f"the {x.role.name.lower()} {x.name!r} has no value")
        return Node(x.name, "Const", (), after, {"value": x.value})

    def _op(self, op: FlatNode) -> Node:
        results = self._results.get(op.id, [])
        for number, _ in op.inputs:
            if number not in self._names:
                raise FileFormatError(f"op {op.name!r} reads a variable that does not exist")
        name, attributes = _identified(op)
        return Node(
            self._names[op.id],
            name,
            [Port(self._names[number], output) for number, output in op.inputs],
            _look_up(op.after_ops, self._by_op) + _look_up(op.after_variables, self._by_variable),
            attributes,
            [x.name for x in results],
            [x.dtype for x in results],
        )


def _look_up(names: Sequence[str], nodes: Mapping[str, str]) -> list[str]:
    return [nodes.get(name, name) for name in names]


def _identified(op: FlatNode) -> tuple[str, dict[str, Any]]:
    """The name of the rule for `op`, and the attributes for it."""
    if op.family == _CONTROL_FLOW:
        frame = op.properties.get("frameName") or op.ints
        return _MARKERS.get(op.number, op.op_name), {"frame_name": str(frame)}
    if op.family != _CUSTOM:
        return legacy_ops.identified(op)
    arguments: dict[str, Any] = {"ints": op.ints, "floats": op.floats, "bools": op.bools}
    return op.op_name, {kind: values for kind, values in arguments.items() if values}


def _set_element_dtype(nodes: Nodes, writer: str, dtype: DataType | None) -> None:
    """A file does not say what a TensorArray holds, but it does say what is written to it."""
    node = nodes[writer]
    for _ in nodes:
        if node.op == "tensorarrayv3":
            node.attributes = {**node.attributes, "dtype": dtype}
        if node.op == "tensorarrayv3" or not node.inputs:
            return
        node = nodes[node.inputs[0].node]
