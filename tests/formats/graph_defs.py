"""Writes small GraphDefs."""

from typing import NamedTuple

import numpy as np
import pytest

graph_pb2 = pytest.importorskip("tensorboard.compat.proto.graph_pb2")

DTYPES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "complex64": 8, "int64": 9, "bool": 10,
    "float16": 19,
}  # fmt: skip


class Shape(tuple):
    pass


class Call(NamedTuple):
    function: str


def _write_attribute(attribute, value):
    match value:
        case bool():
            attribute.b = value
        case int():
            attribute.i = value
        case float():
            attribute.f = value
        case str():
            attribute.s = value.encode()
        case bytes():
            attribute.tensor.dtype = 7
            attribute.tensor.string_val.append(value)
        case type():
            attribute.type = DTYPES[np.dtype(value).name]
        case Call():
            attribute.func.name = value.function
        case Shape():
            attribute.shape.SetInParent()
            for size in value:
                attribute.shape.dim.add(size=size)
        case list() if isinstance(value[0], Call):
            for call in value:
                attribute.list.func.add(name=call.function)
        case list():
            (attribute.list.f if isinstance(value[0], float) else attribute.list.i).extend(value)
        case _:
            attribute.tensor.dtype = DTYPES[value.dtype.name]
            attribute.tensor.tensor_content = value.tobytes()
            for size in value.shape:
                attribute.tensor.tensor_shape.dim.add(size=size)


def tensor(value):
    """An array, in which Python's numbers have 32 bits as in TensorFlow."""
    array = np.asarray(value)
    narrow = {"i": np.int32, "f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype)
    return array if isinstance(value, np.ndarray | np.generic) else array.astype(narrow)


class Nodes:
    """`nodes.Add("a", 1.0, name="b")` adds a node, and a constant for each plain input."""

    def __init__(self, nodes, result=""):
        self._nodes, self._result = nodes, result

    def __getattr__(self, op):
        def add(*inputs, name=None, **attributes):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            node = self._nodes.add(op=op, name=name or f"{op}_{len(self._nodes)}", input=names)
            for key, value in attributes.items():
                _write_attribute(node.attr[key], value)
            return node.name + self._result

        return add

    def constant(self, value, *after, name=None):
        return self.Const(
            *after, value=value if isinstance(value, bytes) else tensor(value), name=name
        )

    def placeholder(self, name, *shape, dtype=np.float32):
        return self.Placeholder(name=name, dtype=dtype, shape=Shape(shape))


class GraphDef(Nodes):
    def __init__(self):
        self.proto = graph_pb2.GraphDef()
        super().__init__(self.proto.node)

    def __bytes__(self):
        return self.proto.SerializeToString()

    def function(self, name, parameters, body):
        """Add `body(nodes, *parameters)`, which gives a list of tensors, to the library."""
        function = self.proto.library.function.add()
        function.signature.name = name
        for parameter in parameters.split():
            function.signature.input_arg.add(name=parameter)
        for i, result in enumerate(body(Nodes(function.node_def, ":z:0"), *parameters.split())):
            function.signature.output_arg.add(name=f"result_{i}")
            function.ret[f"result_{i}"] = result
        return Call(name)

    def cond(self, predicate, inputs, if_true, if_false):
        """A version 1 branch of functions from `inputs` to lists of tensors."""
        switches = [self.Switch(x, self.Identity(predicate)) for x in inputs]
        sides = if_false(*switches), if_true(*(f"{switch}:1" for switch in switches))
        return [self.Merge(*pair) for pair in zip(*sides)]

    def loop(self, frame, initial, test, step):
        """A version 1 loop. What it reads from outside must go through `entered`."""
        backs = [f"{frame}/next_{i}" for i in range(len(initial))]
        merges = [self.Merge(self.Enter(x, frame_name=frame), b) for x, b in zip(initial, backs)]
        going = self.LoopCond(test(*merges))
        switches = [self.Switch(merge, going) for merge in merges]
        for back, value in zip(backs, step(*(self.Identity(f"{s}:1") for s in switches))):
            self.NextIteration(value, name=back)
        return [self.Exit(switch) for switch in switches]

    def entered(self, frame, x):
        return self.Enter(x, frame_name=frame, is_constant=True)
