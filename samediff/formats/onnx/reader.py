"""From an ONNX graph to recorded ops: names, attributes, subgraphs and function bodies."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from samediff.errors import FileFormatError, UnsupportedError
from samediff.formats.importing.builder import DeclaredShape, GraphBuilder, Source
from samediff.formats.importing.guard import expect_nodes, importing_node
from samediff.formats.onnx.dtypes import CODES, dtype_of
from samediff.formats.onnx.files import ModelFile, domain_of, opsets_of
from samediff.formats.onnx.rules import RULES
from samediff.formats.onnx.rules.table import Node
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.variable import SDVariable, constant

# What exporters call axes that have nothing to do with one another.
_NO_NAMES = ("", "?", "None", "-1")


@dataclass(frozen=True)
class Frame:
    """What the nodes of one graph or function body can see."""

    values: MutableMapping[str, Any]
    opsets: Mapping[str, int]
    # The attributes of the call, if this is in a function, and the functions that it is inside.
    arguments: Mapping[str, Any]
    callers: tuple[str, ...] = ()
    # Only the main graph's tensors keep their names, since a body may be recorded many times.
    builder: GraphBuilder | None = None

    def find(self, name: str) -> Any:
        if name and name not in self.values:
            raise FileFormatError(f"the tensor {name!r} is used, but nothing before defines it")
        return self.values[name] if name else None

    def define(self, name: str, value: Any) -> None:
        if isinstance(value, np.ndarray):
            value = self.builder.constant(name, value) if self.builder else constant(value)
        elif self.builder and isinstance(value, SDVariable):
            value = self.builder.named(value, name)
        self.values[name] = value


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute. Calling it records its nodes."""

    proto: onnx.GraphProto
    reader: Reader
    outer: Frame

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.proto.input):
            raise FileFormatError(f"its body has {len(self.proto.input)} inputs, not {len(inputs)}")
        frame = replace(self.outer, values=ChainMap({}, self.outer.values), builder=None)
        for name, array in self.reader.initializers(self.proto):
            frame.define(name, array)
        frame.values.update(zip((x.name for x in self.proto.input), inputs))
        self.reader.record(self.proto.node, frame)
        return [frame.find(y.name) for y in self.proto.output]


class Reader:
    def __init__(self, source: Source) -> None:
        self._file = file = ModelFile(source)
        self._functions = {(domain_of(f), f.name, f.overload): f for f in file.model.functions}

    def read(
        self, graph: Graph, input_shapes: Mapping[str, DeclaredShape] | None, trainable: Any
    ) -> None:
        source, opsets = self._file.model.graph, opsets_of(self._file.model)
        RULES.require_supported(self._ops_without_bodies(source.node, opsets, set()))
        expect_nodes(sum(map(_node_count, (source, *self._functions.values()))))
        names = [x.name for x in (*source.input, *source.initializer)]
        names += [name for node in source.node for name in node.output]
        builder = GraphBuilder(graph, names, input_shapes)
        frame = Frame({}, opsets, {}, builder=builder)
        with graph.entered():
            for name, array in self.initializers(source):
                frame.define(name, array)
            weights = list(frame.values.values())
            for x in source.input:
                if x.name not in frame.values:
                    frame.values[x.name] = builder.placeholder(x.name, *_declared(x))
            self.record(source.node, frame)
        for y in source.output:
            if not isinstance(frame.find(y.name), SDVariable):
                raise UnsupportedError(f"the output {y.name!r} is not a tensor")
        builder.finish([frame.find(y.name) for y in source.output], weights, trainable)

    def initializers(self, source: onnx.GraphProto) -> Iterator[tuple[str, Array]]:
        for tensor in source.initializer:
            yield tensor.name, self._file.array(tensor)
        for sparse in source.sparse_initializer:
            yield sparse.values.name, self._file.sparse_array(sparse)

    def _ops_without_bodies(
        self, nodes: Iterable[onnx.NodeProto], opsets: Mapping[str, int], seen: set[Any]
    ) -> Iterator[str]:
        """The op of each node that needs a rule, at any depth."""
        for node in nodes:
            key = (domain_of(node), node.op_type, node.overload)
            if key not in self._functions and not _body_versions(_schema(node, opsets)):
                yield _full_name(node)
            elif key in self._functions and key not in seen:
                seen.add(key)
                body = self._functions[key]
                yield from self._ops_without_bodies(body.node, {**opsets, **opsets_of(body)}, seen)
            for attribute in node.attribute:
                yield from self._ops_without_bodies(attribute.g.node, opsets, seen)

    def record(self, nodes: Iterable[onnx.NodeProto], frame: Frame) -> None:
        for node in nodes:
            with importing_node(node.op_type, node.name or "".join(node.output[:1])):
                results = self._results(node, frame)
                if any(node.output[len(results) :]):
                    raise UnsupportedError(f"only {len(results)} of its outputs are supported")
                for name, result in zip(node.output, results):
                    if name:
                        frame.define(name, result)

    def _results(self, node: onnx.NodeProto, frame: Frame) -> Sequence[Any]:
        inputs = [frame.find(name) for name in node.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        given = _resolved(node, frame)
        function = self._functions.get((domain_of(node), node.op_type, node.overload))
        if function is not None:
            declared = {*function.attribute, *(a.name for a in function.attribute_proto)}
            _require_declared(given, dict.fromkeys(declared))
            return self._call(function, inputs, given, frame)
        schema, opset = _schema(node, frame.opsets), frame.opsets.get(domain_of(node))
        if schema is None or opset is None:
            raise FileFormatError(f"the model's opset has no op {_full_name(node)}")
        _require_declared(given, {name: int(a.type) for name, a in schema.attributes.items()})
        if not schema.min_input <= len(inputs) <= schema.max_input:
            raise FileFormatError(f"it cannot have {len(inputs)} inputs")
        if _full_name(node) not in RULES and _body_versions(schema):
            defaults = {name: a.default_value for name, a in schema.attributes.items()}
            given = {name: a for name, a in defaults.items() if a.type} | given
            return self._call(
                _standard_body(schema, opset, node, inputs, given), inputs, given, frame
            )
        RULES.require_supported([_full_name(node)])
        attributes = {name: self._value(a, frame) for name, a in given.items()}
        context = Node(opset, len(node.output))
        return RULES.apply(_full_name(node), inputs, attributes, context)

    def _call(
        self, function: Any, inputs: Sequence[Any], given: Mapping[str, Any], caller: Frame
    ) -> list[Any]:
        name = f"{function.domain}.{function.name}.{function.overload}"
        if name in caller.callers:
            raise FileFormatError(f"the function {function.name} calls itself")
        frame = Frame(
            dict.fromkeys(function.input) | dict(zip(function.input, inputs)),
            {**caller.opsets, **opsets_of(function)},
            {**{a.name: a for a in function.attribute_proto}, **given},
            (*caller.callers, name),
        )
        self.record(function.node, frame)
        return [frame.values.get(name) for name in function.output]

    def _value(self, attribute: onnx.AttributeProto, frame: Frame) -> Any:
        def converted(value: Any) -> Any:
            match value:
                case list():
                    return tuple(map(converted, value))
                case bytes():
                    return value.decode(errors="replace")
                case onnx.TensorProto():
                    return self._file.array(value)
                case onnx.SparseTensorProto():
                    return self._file.sparse_array(value)
                case onnx.GraphProto():
                    return Subgraph(value, self, frame)
            return value

        return converted(onnx.helper.get_attribute_value(attribute))


def _node_count(graph: Any) -> int:
    return sum(1 + sum(_node_count(a.g) for a in node.attribute) for node in graph.node)


def _declared(x: onnx.ValueInfoProto) -> tuple[Any, DeclaredShape]:
    if not x.type.HasField("tensor_type"):
        raise UnsupportedError(f"the input {x.name!r} is not a tensor")
    tensor = x.type.tensor_type
    shape = [
        max(axis.dim_value, -1)
        if axis.HasField("dim_value")
        else (None if axis.dim_param in _NO_NAMES else axis.dim_param)
        for axis in tensor.shape.dim
    ]
    return dtype_of(tensor.elem_type), shape if tensor.HasField("shape") else None


def _full_name(node: onnx.NodeProto) -> str:
    return f"{domain_of(node)}.{node.op_type}".removeprefix(".")


def _resolved(node: onnx.NodeProto, frame: Frame) -> dict[str, Any]:
    """The node's attributes, with those of the enclosing call in place of references to them."""
    found = {
        a.name: frame.arguments.get(a.ref_attr_name) if a.ref_attr_name else a
        for a in node.attribute
    }
    return {name: a for name, a in found.items() if a is not None}


def _require_declared(given: Mapping[str, Any], types: Mapping[str, int | None]) -> None:
    for name, attribute in given.items():
        if name not in types:
            raise UnsupportedError(f"the attribute {name!r} is not supported in this opset")
        if types[name] not in (None, attribute.type):
            raise FileFormatError(f"the attribute {name!r} has the wrong type")


def _schema(node: onnx.NodeProto, opsets: Mapping[str, int]) -> Any:
    return _find_schema(node.op_type, opsets.get(domain_of(node), 0), domain_of(node))


@cache
def _find_schema(op_type: str, opset: int, domain: str) -> Any:
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError, TypeError:
        return None


def _body_versions(schema: Any) -> list[int]:
    """The opsets for which the standard defines this op by other ops."""
    if schema is None:
        return []
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def _standard_body(
    schema: Any, opset: int, node: onnx.NodeProto, inputs: Sequence[Any], given: Mapping[str, Any]
) -> Any:
    versions = _body_versions(schema)
    version = max((v for v in versions if v <= opset), default=min(versions))
    if version in schema.function_opset_versions:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    present = [name if x is not None else "" for name, x in zip(node.input, inputs)]
    call = onnx.NodeProto(op_type=node.op_type, input=present, output=node.output)
    for name, attribute in given.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    data = schema.get_context_dependent_function_with_opset_version(
        version, call.SerializeToString(), [_type_proto(x).SerializeToString() for x in inputs]
    )
    if not data:
        raise UnsupportedError("ONNX gives no definition of it for these inputs and attributes")
    return onnx.FunctionProto.FromString(data)


def _type_proto(x: Any) -> onnx.TypeProto:
    if not isinstance(x, SDVariable):
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(CODES[x.dtype], x.shape)
