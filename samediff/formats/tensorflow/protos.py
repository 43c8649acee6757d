"""The messages of a GraphDef as Python values and nodes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from samediff.errors import FileFormatError
from samediff.extras import import_extra
from samediff.formats.dataflow.nodes import Function, Node, Nodes, Opaque, Port, by_name
from samediff.formats.dataflow.recovery import MARKERS, PARAMETER
from samediff.formats.importing.guard import claim_implied, expect_nodes, importing_node
from samediff.graph.dtypes import Array, DataType, as_dtype, is_half, real_dtype

# For each number of a DataType, our dtype and the field of a TensorProto that lists its values.
_DTYPES = {
    1: ("float32", "float_val"),
    2: ("float64", "double_val"),
    3: ("int32", "int_val"),
    4: ("uint8", "int_val"),
    5: ("int16", "int_val"),
    6: ("int8", "int_val"),
    8: ("complex64", "scomplex_val"),
    9: ("int64", "int64_val"),
    10: ("bool", "bool_val"),
    14: ("bfloat16", "half_val"),
    17: ("uint16", "int_val"),
    18: ("complex128", "dcomplex_val"),
    19: ("float16", "half_val"),
    22: ("uint32", "uint32_val"),
    23: ("uint64", "uint64_val"),
}
_STRING, _RESOURCE, _VARIANT = 7, 20, 21
# A reference to a value of type t has the number t + 100.
_REFERENCE = 100

# Inside a function an input is "node:result:k". These ops have several named results.
_RESULTS = {
    ("BlockLSTM", "BlockLSTMV2", "LSTMBlockCell"): "i cs f o ci co h",
    ("BroadcastGradientArgs",): "r0 r1",
    ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"): (
        "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"
    ),
    ("GRUBlockCell",): "r u c h",
    ("ListDiff",): "out idx",
    ("LogMatrixDeterminant",): "sign log_abs_determinant",
    ("Lu",): "lu p",
    ("MaxPoolWithArgmax",): "output argmax",
    ("Merge",): "output value_index",
    ("NonMaxSuppressionV4",): "selected_indices valid_outputs",
    ("NonMaxSuppressionV5",): "selected_indices selected_scores valid_outputs",
    ("Qr",): "q r",
    ("RaggedRange",): "rt_nested_splits rt_dense_values",
    ("SelfAdjointEigV2",): "e v",
    ("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"): "loss backprop",
    ("Svd",): "s u v",
    ("Switch",): "output_false output_true",
    ("TensorArrayConcatV3",): "value lengths",
    ("TensorArrayV3",): "handle flow",
    ("TensorListConcat", "TensorListConcatV2"): "tensor lengths",
    ("TopK", "TopKV2"): "values indices",
    ("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"): "y idx count",
}
_RESULT_NAMES = {op: names.split() for ops, names in _RESULTS.items() for op in ops}


def parse_graph(data: bytes) -> tuple[Nodes, dict[str, Function]]:
    """The nodes of a binary GraphDef, and the functions of its library."""
    graph = import_extra("tensorboard.compat.proto.graph_pb2", "tensorflow").GraphDef()
    hint = "A SavedModel or a checkpoint must be frozen first."
    try:
        graph.ParseFromString(data)
    except import_extra("google.protobuf.message", "tensorflow").DecodeError as error:
        raise FileFormatError(f"this is no binary GraphDef, or not all: {error}", hint) from None
    if not graph.node or not all(node.op for node in graph.node):
        raise FileFormatError("this is no binary GraphDef: it holds no ops", hint)
    functions = {f.signature.name: _function(f) for f in graph.library.function}
    return by_name(_node(node, {}) for node in graph.node), functions


def port_named(name: str, ops: Mapping[str, str] | None = None) -> Port:
    """The port "node" or "node:k"; or "node:result:k", given the `ops` of a function's nodes."""
    node, *rest = name.split(":")
    if not rest:
        return Port(node)
    results = _RESULT_NAMES.get((ops or {}).get(node, ""), [])
    if not rest[-1].isdecimal() or (results and rest[0] not in results):
        raise FileFormatError(f"{name!r} is not the name of a tensor")
    return Port(node, int(rest[-1]) + (results.index(rest[0]) if results else 0))


def _function(function: Any) -> Function:
    signature, ops = function.signature, {node.name: node.op for node in function.node_def}
    parameters = [argument.name for argument in signature.input_arg]
    nodes = [Node(name, PARAMETER) for name in parameters]
    nodes += [_node(node, ops) for node in function.node_def]
    # The results wait for the function's side effects, which for us are its assertions.
    effects = list(function.control_ret.values())
    results = [
        Node(f"^{result.name}", "Identity", [port_named(function.ret[result.name], ops)], effects)
        for result in signature.output_arg
    ]
    return Function(parameters, by_name(nodes + results), [Port(node.name) for node in results])


def _node(node: Any, ops: Mapping[str, str]) -> Node:
    expect_nodes(1)
    with importing_node(node.op, node.name):
        attributes = {k: _attribute(v) for k, v in node.attr.items() if not k.startswith("_")}
    marker = node.op.removeprefix("Ref")
    return Node(
        node.name,
        marker if marker in MARKERS else node.op,
        [port_named(name, ops) for name in node.input if not name.startswith("^")],
        [name[1:] for name in node.input if name.startswith("^")],
        attributes,
    )


def _attribute(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        fields = value.list.ListFields()
        return [_item(field.name, item) for field, items in fields for item in items]
    return kind and _item(kind, getattr(value, kind))


def _item(kind: str, item: Any) -> Any:
    match kind:
        case "s":
            return item.decode(errors="replace")
        case "type":
            return _dtype(item)
        case "shape":
            return None if item.unknown_rank else tuple(axis.size for axis in item.dim)
        case "tensor":
            return _tensor(item)
        case "func":
            return item.name
    return item


def _dtype(code: int) -> DataType | str:
    """A dtype, or a description of one that we do not have, which no op will take."""
    code %= _REFERENCE
    if code in _DTYPES:
        return as_dtype(_DTYPES[code][0])
    return {_STRING: "text", _RESOURCE: "resource", _VARIANT: "variant"}.get(code, f"type {code}")


def _tensor(tensor: Any) -> Array | Opaque:
    dtype, shape = _dtype(tensor.dtype), [axis.size for axis in tensor.tensor_shape.dim]
    if isinstance(dtype, str):
        return Opaque(" ".join(text.decode(errors="replace") for text in tensor.string_val))
    count = math.prod(shape)
    try:
        if tensor.tensor_content:
            return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
        stored = np.uint16 if is_half(dtype) else real_dtype(dtype) if dtype.kind == "c" else dtype
        listed = np.array(getattr(tensor, _DTYPES[tensor.dtype % _REFERENCE][1]), stored).view(
            dtype
        )
        claim_implied((count - listed.size) * dtype.itemsize)
        if not listed.size or not count:
            return np.zeros(shape, dtype)
        # The last value stands for all that are left out.
        return np.pad(listed, (0, count - listed.size), "edge").reshape(shape)
    except FileFormatError:
        raise
    except (ValueError, OverflowError) as error:
        raise FileFormatError(f"its values do not fit {dtype}{shape}: {error}") from None
