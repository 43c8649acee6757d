"""From a GraphDef to a graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from samediff.errors import UnknownNameError, suggest
from samediff.formats.dataflow.nodes import Function, Node, Nodes, Port
from samediff.formats.dataflow.translation import Translator, require_supported
from samediff.formats.importing.builder import DeclaredShape, GraphBuilder
from samediff.formats.tensorflow.protos import parse_graph, port_named
from samediff.formats.tensorflow.rules import RULES
from samediff.graph.graph import Graph

_FUNCTION_ATTRIBUTES = ("f", "cond", "body", "then_branch", "else_branch", "branches")


def import_graph(
    data: bytes,
    graph: Graph,
    input_shapes: Mapping[str, DeclaredShape],
    outputs: Sequence[str] | None,
    trainable: bool | Sequence[str],
) -> None:
    """Record a binary GraphDef in the empty `graph`: all of it, or what `outputs` need."""
    nodes, functions = parse_graph(data)
    nodes = {name: _as_imported(node, input_shapes, functions) for name, node in nodes.items()}
    wanted = None if outputs is None else list(map(port_named, outputs))
    if wanted is not None:
        nodes = _needed_by(wanted, nodes)
    require_supported(RULES, _with_functions(nodes, functions))
    builder = GraphBuilder(graph, nodes, input_shapes)
    tensors = Translator(RULES, builder, nodes, functions).record_graph()
    if wanted is None:
        read = {name for node in nodes.values() for name in node.needs}
        results = [x for port, x in tensors.items() if port.node not in read]
    else:
        results = [graph.find(nodes[port.node].output_name(port.output)) for port in wanted]
    weights = [graph.variables[name] for name in graph.variables if _is_constant(nodes.get(name))]
    builder.finish(results, weights, trainable)


def _is_constant(node: Node | None) -> bool:
    return node is not None and node.op == "Const"


def _as_imported(
    node: Node, input_shapes: Mapping[str, DeclaredShape], functions: Mapping[str, Function]
) -> Node:
    if node.op == "PlaceholderWithDefault" and node.name in input_shapes:
        return replace(node, op="Placeholder", inputs=())
    if node.op in functions:
        return replace(node, op="PartitionedCall", attributes={"f": node.op})
    return node


def _needed_by(wanted: Sequence[Port], nodes: Nodes) -> Nodes:
    needed, pending = set[str](), [port.node for port in wanted]
    while pending:
        name = pending.pop()
        if name not in nodes:
            raise UnknownNameError(f"the model has no node named {name!r}", suggest(name, nodes))
        if name not in needed:
            needed.add(name)
            pending += nodes[name].needs
    return {name: node for name, node in nodes.items() if name in needed}


def _with_functions(nodes: Nodes, functions: Mapping[str, Function]) -> Iterator[Nodes]:
    """`nodes`, and those of each function that they may come to call."""
    uncalled, pending = dict(functions), [nodes]
    while pending:
        yield (current := pending.pop())
        for node in current.values():
            for named in (node.attributes.get(key) for key in _FUNCTION_ATTRIBUTES):
                for name in named if isinstance(named, list) else [named]:
                    if isinstance(name, str) and name in uncalled:
                        pending.append(uncalled.pop(name).nodes)
