"""A graph as a networkx graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from samediff.graph.graph import Graph

if TYPE_CHECKING:
    import networkx


def to_networkx(graph: Graph) -> networkx.DiGraph[str]:
    """A node for each variable, by name, and an edge to each result from what its op reads."""
    import networkx  # It is slow to import.

    network: networkx.DiGraph[str] = networkx.DiGraph()
    for name, x in graph.variables.items():
        op_name = x.creator and x.creator.op_name
        network.add_node(
            name, dtype=x.dtype, shape=x.shape, variable_type=x.variable_type, op_name=op_name
        )
    network.add_edges_from(
        (x.name, y.name) for op in graph.ops for x in op.args if x.name for y in op.outputs
    )
    return network
