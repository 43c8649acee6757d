"""Writes small files of Java's SameDiff, slot by slot."""

import json

import numpy as np
import pytest

from samediff import import_flatbuffers

flatbuffers = pytest.importorskip("flatbuffers")

VARIABLE, CONSTANT, ARRAY, PLACEHOLDER = range(4)
DTYPES = {"bool": 1, "float32": 5, "float64": 6, "int32": 9, "int64": 10}
CUSTOM, CONTROL_FLOW = 21, 119


def written(builder, value):
    """A dict is a table by slot, a list holds tables or strings, and an array is a plain vector."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [written(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    inner = {slot: written(builder, x) for slot, x in value.items() if not isinstance(x, int)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, field in value.items():
        if slot in inner:
            builder.PrependUOffsetTRelativeSlot(slot, inner[slot], 0)
        else:
            builder.PrependInt64Slot(slot, field, 0)  # Read as a narrower integer, it is the same.
    return builder.EndObject()


def serialized(tree):
    builder = flatbuffers.Builder()
    builder.Finish(written(builder, tree))
    return bytes(builder.Output())


def flat_array(array, order="C"):
    array = np.asarray(array)
    descriptor = [array.ndim, *array.shape, *[1] * array.ndim, 0, 1, ord(order.lower())]
    data = array.astype(array.dtype.newbyteorder(">")).tobytes(order)
    return {
        0: np.int64(descriptor),
        1: np.frombuffer(data, "u1"),
        2: DTYPES[array.dtype.name],
        3: 1,
    }


class Model:
    def __init__(self):
        self.variables, self.nodes, self.rest, self.keys = [], [], {}, {}

    def _variable(self, name, key, role, dtype, extra=None):
        self.keys[name] = dict(enumerate(key))
        self.variables.append(
            {0: self.keys[name], 1: name, 2: DTYPES[dtype], 6: role} | (extra or {})
        )

    def placeholder(self, name, *shape, dtype="float32"):
        self._variable(name, (len(self.keys) + 1, 0), PLACEHOLDER, dtype, {3: np.int64(shape)})

    def stored(self, name, array, role=CONSTANT, order="C"):
        key = len(self.keys) + 1, 0
        self._variable(name, key, role, array.dtype.name, {4: flat_array(array, order)})

    def op(self, results, op, inputs, family=CUSTOM, number=0, dtype="float32", slots=None):
        node = len(self.keys) + 1
        for i, name in enumerate(results.split()):
            self._variable(name, (node, i), ARRAY, dtype)
        self.nodes.append({0: node, 1: f"op {node}", 2: family, 3: number, 6: inputs, 16: op})
        self.nodes[-1] |= slots or {}

    def tree(self):
        nodes = [node | {6: [self.keys[x] for x in node[6].split()]} for node in self.nodes[::-1]]
        return {1: self.variables, 2: nodes} | self.rest

    def __bytes__(self):
        return serialized(self.tree())

    def imported(self, **options):
        return import_flatbuffers(bytes(self), "numpy", **options)


def java(name, **keys):
    return {"@class": f"org.nd4j.linalg.{name}", **keys}


def regression(model, updater, **config):
    model.placeholder("x", -1, 1)
    model.placeholder("y", -1, 1)
    model.stored("w", np.float32([[1]]), VARIABLE)
    model.stored("one", np.float32(1))
    model.op("guess", "mmul", "x w")
    model.op("loss", "mean_sqerr_loss", "guess one y", slots={9: np.int64([3])})
    model.rest |= {6: ["loss"], 7: json.dumps({"updater": updater, **config})}
