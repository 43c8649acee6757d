"""Processor time and peak memory of each job, at a usual size and at ten times that.

python benchmarks/growth.py [deep] [wide] [nested] [looped] [chain]
"""

import gc
import resource
import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from timing import once, peak_growth

from samediff import SameDiff, import_onnx, import_tensorflow
from samediff.compiler.machine.codegen import worker

FEEDS = {"x": np.ones((4, 8), np.float32)}


class Ours:
    """The few ops that the graphs below are made of."""

    def __init__(self, backend):
        self.sd = SameDiff(backend)
        self.x = self.sd.placeholder("x", "float32", ("batch", 8))

    def layer(self, h):
        return np.tanh(h * self.sd.var(None, np.full(8, 0.5, np.float32))).reshape(h.sizes)

    def total(self, parts):
        return self.sd.math.merge_add(parts)

    def loop(self, h, step):
        return self.sd.while_loop([0, h], lambda i, _: i < 1, lambda i, h: [i + 1, step(h)])[1]

    def branch(self, h, side):
        return self.sd.if_cond(h.sum() > 0, lambda: side(h), lambda: h)


class TensorFlow:
    """The same, as a GraphDef with version 1 control flow."""

    def __init__(self):
        self.proto, self._frames = GraphDef(), count()
        self.x = self.node("Placeholder")
        self.proto.node[0].attr["dtype"].type = 1
        for size in (-1, 8):
            self.proto.node[0].attr["shape"].shape.dim.add(size=size)

    def node(self, op, *inputs, name=None):
        return self.proto.node.add(
            op=op, name=name or f"n{len(self.proto.node)}", input=inputs
        ).name

    def constant(self, value, beside):
        name, array = self.node("Const", f"^{beside}"), np.asarray(value)
        tensor = self.proto.node[-1].attr["value"].tensor
        tensor.dtype, tensor.tensor_content = 1 if array.dtype.kind == "f" else 9, array.tobytes()
        for size in array.shape:
            tensor.tensor_shape.dim.add(size=size)
        return name

    def layer(self, h):
        scaled = self.node("Mul", h, self.constant(np.full(8, 0.5, np.float32), h))
        return self.node("Reshape", self.node("Tanh", scaled), self.node("Shape", h))

    def total(self, parts):
        return self.node("AddN", *parts)

    def loop(self, h, step):
        frame, state = f"loop{next(self._frames)}", []
        for k, initial in enumerate([self.constant(0, h), h]):
            entered = self.node("Enter", initial)
            self.proto.node[-1].attr["frame_name"].s = frame.encode()
            state.append(self.node("Merge", entered, f"{frame}/{k}"))
        going = self.node("LoopCond", self.node("Less", state[0], self.constant(1, state[0])))
        switches = [self.node("Switch", x, going) for x in state]
        i, h = (self.node("Identity", f"{switch}:1") for switch in switches)
        for k, following in enumerate([self.node("Add", i, self.constant(1, i)), step(h)]):
            self.node("NextIteration", following, name=f"{frame}/{k}")
        return self.node("Exit", switches[1])

    def branch(self, h, side):
        total = self.node("Sum", h, self.constant([0, 1], h))
        switch = self.node(
            "Switch", h, self.node("Greater", total, self.constant(np.float32(0), h))
        )
        return self.node("Merge", switch, side(self.node("Identity", f"{switch}:1")))


def deep(g, layers, h=None):
    h = g.x if h is None else h
    for _ in range(layers):
        h = g.layer(h)
    return h


def wide(g, layers):
    """Every tenth part is a loop, and every tenth a branch."""
    kinds = [g.loop, g.branch, *[lambda h, layer: layer(h)] * 8]
    return g.total([kinds[i % 10](g.x, g.layer) for i in range(layers)])


def nested(g, levels, h=None):
    """Branches and loops in turn, with three layers on each level."""
    h = deep(g, 3, h)
    enclose = g.loop if levels % 2 else g.branch
    return enclose(h, lambda h: nested(g, levels - 1, h) if levels > 1 else deep(g, 3, h))


def looped(g, layers):
    """One loop with a long body."""
    return g.loop(g.x, lambda h: deep(g, layers, h))


def edit_each_layer(sd):
    for op in sd.ops():
        if op.op_name == "tanh":
            op.replace_arg(0, 2 * op.args[0])
            op.output.rename(f"edited_{op.own_name}")


def jobs(build, size, folder):
    """Each is measured as it is reached, and may use what the earlier ones left."""
    ours, native, theirs = Ours("numpy"), Ours("native"), TensorFlow()
    sd, saved, exported = ours.sd, folder / "graph.sd", folder / "graph.onnx"
    yield "record", lambda: build(ours, size).sum(name="y")
    yield "infer", lambda: sd.calculate_output_data_types({"x": "float64"})
    yield "differentiate", lambda: sd.calculate_gradients(FEEDS)
    y = build(native, size).sum()
    yield "compile", lambda: y.eval(FEEDS)
    yield "compile gradient", lambda: native.sd.calculate_gradients(FEEDS)
    yield "save", lambda: sd.save(saved)
    yield "load", lambda: SameDiff.load(saved)
    yield "export ONNX", lambda: sd.export_onnx(exported, "y")
    yield "import ONNX", lambda: import_onnx(exported)
    if build in (deep, wide):  # Edits do not reach into bodies.
        yield "edit each layer", lambda: edit_each_layer(sd)
    build(theirs, size)
    data = theirs.proto.SerializeToString()
    yield "import TensorFlow", lambda: import_tensorflow(data)


def processor_time():
    """With that of LLVM's process, which is known only once it has ended."""
    worker.stop()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measured(build, size):
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, job in jobs(build, size, Path(folder)):
            gc.collect()
            start = processor_time()
            peak = peak_growth(job)
            costs[name] = processor_time() - start, peak / 1e6
    return costs


def chain(ops=10_000):
    sd = SameDiff()
    x = y = sd.placeholder("x", "float64", (100,))
    for _ in range(ops // 3):
        y = np.sin(y) * 0.9 + y
    f = sd.function([x], [y, *sd.gradients(y, [x])])
    print(f"{ops:,} ops in a chain, with the gradient: {once(lambda: f(np.ones(100))):.1f} s")


SIZES = {deep: 100, wide: 100, nested: 1, looped: 100}

if __name__ == "__main__":
    measured(wide, 3)  # This loads what is imported on first use.
    for build, size in SIZES.items():
        if build.__name__ in (sys.argv[1:] or [build.__name__]):
            usual, large = measured(build, size), measured(build, 10 * size)
            title = f"{build.__name__}, {size} and {10 * size}"
            print(f"{title:22}{'seconds':>14}{'ratio':>7}{'MB':>14}")
            for name, (a, m) in usual.items():
                b, n = large[name]
                print(f"{name:22}{a:7.3f}{b:7.3f}{b / a:7.1f}{m:7.1f}{n:7.1f}", flush=True)
    if "chain" in (sys.argv[1:] or ["chain"]):
        chain()
