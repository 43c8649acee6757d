"""A graph as JSON: a table of variables, and the calls that record its ops."""

import os
from collections import ChainMap
from collections.abc import Iterable, Sequence
from typing import Any

from samediff.errors import GraphError, SameDiffError
from samediff.formats.bodies import Closure, form_of
from samediff.formats.values import Attachments, Encoder
from samediff.graph.composite import CompositeOp
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.replay import Body
from samediff.graph.variable import SDVariable, VariableType

Record = dict[str, Any]


def write_graph(graph: Graph, attachments: Attachments) -> Record:
    return _Writer(attachments).graph(graph)


class _Writer:
    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        self._encode = Encoder(attachments, self._number_of)
        self._table: list[SDVariable] = []
        # Each variable's place in the table, with a further map for each body being written.
        self._numbers: ChainMap[SDVariable, int] = ChainMap()
        self._custom: dict[str, type[DifferentialFunction]] = {}

    def graph(self, graph: Graph) -> Record:
        self._enter(graph.variables.values())
        ops = [self._op(op, list(map(self._number_of, op.outputs))) for op in graph.ops]
        return {
            "variables": [self._variable(x) for x in self._table],
            "ops": ops,
            "losses": list(map(self._number_of, graph.losses)),
            "outputs": list(map(self._number_of, graph.declared_outputs)),
        }

    def _enter(self, variables: Iterable[SDVariable]) -> list[int]:
        first = len(self._table)
        for x in variables:
            self._numbers[x] = len(self._table)
            self._table.append(x)
        return list(range(first, len(self._table)))

    def _number_of(self, x: SDVariable) -> int:
        if x not in self._numbers:
            if x.constant_value is None:
                raise GraphError(f"it cannot be saved, because {x.label} is not in the graph")
            self._enter([x])  # A Python number, which has no name.
        return self._numbers[x]

    def _variable(self, x: SDVariable) -> Record:
        record: Record = {"name": x.name} if x.name else {}
        if x.value is not None and x.type.weak:
            record |= {"kind": "number", "value": self._encode(x.value.item())}
        elif x.value is not None:
            record |= {"kind": x.variable_type.value, "array": self._attachments.add_array(x.value)}
        elif x.variable_type is VariableType.PLACEHOLDER:
            shape = self._encode(x.type.sizes)
            record |= {"kind": "placeholder", "dtype": x.dtype.name, "shape": shape}
        else:
            record["kind"] = "result" if x.creator else "parameter"
        return record | ({"differentiated": True} if x.watched else {})

    def _op(self, op: DifferentialFunction, outputs: list[int]) -> Record:
        try:
            record = self._identity(type(op))
            if isinstance(op, CompositeOp):
                arguments = op.arguments(op.args)
            else:
                arguments, record["inputs"] = op.properties, list(map(self._number_of, op.args))
            if form := form_of(type(op)):
                arguments = form.saved(arguments)
            record["arguments"] = {key: self._argument(x) for key, x in arguments.items()}
        except SameDiffError as error:
            raise op.blame(error) from None
        record["outputs"] = outputs
        if (site := (op.source or op).site) is not None:
            file = os.path.basename(site.filename)
            record["site"] = {"file": file, "line": site.line, "code": site.code}
        return record

    def _identity(self, kind: type[DifferentialFunction]) -> Record:
        name = kind.op_name
        if DifferentialFunction.built_in.get(name) is kind:
            if not name.startswith("_"):
                return {"op": name}
            obstacle = "an op that is internal to samediff"
        elif self._custom.setdefault(name, kind) is not kind:
            obstacle = f"two different ops that are both named {name!r}"
        elif self._attachments.objects is None or kind is DifferentialFunction.registry.get(name):
            return {"op": name, "custom": True}
        else:
            obstacle = "an op that has been defined anew"
        return {"op": name, "class": self._attachments.add_object(kind, obstacle)}

    def _argument(self, value: Any) -> Any:
        if not isinstance(value, Closure):
            return self._encode(value)
        body, captured, gradient = value
        outer = self._numbers
        self._numbers = outer.new_child(dict(zip(body.captures, map(self._number_of, captured))))
        if gradient is None:
            record = self._body(body, body.results)
        else:  # The results after the function's own are what its gradient reads.
            record = self._body(body, body.results[: len(gradient.parameters)])
            record["gradient"] = self._body(gradient, gradient.results)
        self._numbers = outer
        return {"body": record}

    def _body(self, body: Body, results: Sequence[SDVariable]) -> Record:
        return {
            "parameters": self._enter(body.parameters),
            "ops": [self._op(op, self._enter(op.outputs)) for op in body.ops],
            "results": list(map(self._number_of, results)),
        }
