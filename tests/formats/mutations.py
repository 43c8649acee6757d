"""Gives mutated files to each reader, under a cap on memory and time, and prints what goes wrong.

python -m tests.formats.mutations ROUNDS [FORMAT ...]

Each file must give a graph or a SameDiffError. From 1,000 rounds on, each row of the op table,
ONNX's node tests and the corpora in SAMEDIFF_CORPORA are mutated too.
"""

import copy
import json
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
from google.protobuf.message import Message

from samediff import SameDiff, SameDiffError, import_flatbuffers, import_onnx, import_tensorflow
from tests.formats import flat_graphs, test_every_op, test_tensorflow_ops, version_1
from tests.formats.graph_defs import GraphDef
from tests.formats.onnx import node_cases, test_import
from tests.formats.support import document_of, members_of, write_members
from tests.ops.table import all_cases

MOST_BYTES, MOST_SECONDS = 6 << 30, 5
INTEGERS = [-(2**31), -2, -1, 0, 1, 2, 3, 7, 100, 10**6, 2**31 - 1]
LONG_INTEGERS = [*INTEGERS, 2**40, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.5, 1e30, float("inf"), float("nan")]
JSON_VALUES = [None, True, 2**64, 0.5, "", "add", "_loop", [], {}, {"object": 0}]


def places_in(tree):
    """The owner and the key of each value in JSON, a protobuf message or a flatbuffer's tables."""
    if isinstance(tree, Message):
        entries = [(field.name, value) for field, value in tree.ListFields()]
    elif hasattr(tree, "items"):
        entries = sorted(tree.items(), key=lambda entry: entry[0])
    else:
        entries = [] if isinstance(tree, str | bytes | int | float | None) else enumerate(tree)
    for key, value in entries:
        if key != "site":
            yield tree, key, value
            yield from () if isinstance(value, np.generic) else places_in(value)


def another(value, key, places, rng):
    """An odd value of the same type, or one from elsewhere in the file."""
    alike = [(k, x) for _, k, x in places if type(x) is type(value)]
    if isinstance(value, bytes) and len(value) >= 4 and rng.random() < 0.8:
        at = 4 * rng.randrange(len(value) // 4)
        return value[:at] + np.int32(rng.choice(INTEGERS)).tobytes() + value[at + 4 :]
    if isinstance(value, int | np.integer) and not isinstance(value, bool) and rng.random() < 0.7:
        return rng.choice(LONG_INTEGERS)
    if isinstance(value, float | bool):
        return rng.choice(FLOATS) if isinstance(value, float) else not value
    return rng.choice([x for k, x in alike if k == key or rng.random() < 0.1])


def mutated(tree, rng, odd_values=()):
    tree = copy.deepcopy(tree)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places = list(places_in(tree))
        owner, key, value = rng.choice(places or [({0: 0}, 0, 0)])
        try:
            if rng.random() < 0.15:
                owner.ClearField(key) if isinstance(owner, Message) else owner.__delitem__(key)
                continue
            new = another(value, key, places, rng)
            if isinstance(value, Message):
                value.ParseFromString(new.SerializeToString())
            elif isinstance(owner, Message):
                setattr(owner, key, new)
            else:
                is_odd = odd_values and rng.random() < 0.3
                owner[key] = copy.deepcopy(rng.choice(odd_values) if is_odd else new)
        except AttributeError, IndexError, OverflowError, TypeError, ValueError:
            continue  # The container cannot hold that.
    return tree


def with_changed_bytes(data, rng):
    content = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, cut = rng.randrange(len(content) + 1), rng.choice([1] * 12 + [0, 8, len(content)])
        content[at : at + cut] = rng.choice([rng.randbytes(1), b"\xff", b"\x7f", b"\0"])
    return bytes(content)


def corpus(pattern, is_long):
    folder = os.environ.get("SAMEDIFF_CORPORA")
    return sorted(Path(folder).glob(pattern)) if folder and is_long else []


class Own:
    def __init__(self, is_long):
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "model.sd")
        self.originals = [self.opened(Path(version_1.__file__).with_suffix(".sd"))] * 100
        for case in all_cases() if is_long else ():
            with suppress(SameDiffError):
                test_every_op.recorded(case)[0].save(self.path)
                self.originals.append(self.opened(self.path))

    @staticmethod
    def opened(path):
        return members_of(path) | {"samediff.json": document_of(path)}

    def serialized(self, members):
        members = {k: x if isinstance(x, bytes) else json.dumps(x) for k, x in members.items()}
        return write_members(self.path, members).read_bytes()

    def read(self, data):
        self.path.write_bytes(data)
        return SameDiff.load(self.path, "numpy")


class Onnx:
    def __init__(self, is_long):
        texts = [test_import.DENSE, test_import.DOUBLING.replace("CONDITION", "Less(total, most)")]
        self.originals = list(map(test_import.model_of, texts))
        self.originals += [test_import.form_of(*row, True)[0] for row in test_import.FORMS]
        for case in node_cases.cases() if is_long else ():
            if node_cases.has_our_types(case) and "expanded" not in case.name:
                self.originals.append(self.with_constant_inputs(case))

    @staticmethod
    def with_constant_inputs(case):
        model = copy.deepcopy(case.model)
        for x, value in list(zip(model.graph.input, case.data_sets[0][0]))[1:]:
            tensor = node_cases.onnx.numpy_helper.from_array(node_cases.as_array(value), x.name)
            model.graph.initializer.append(tensor)
        return model

    serialized = staticmethod(lambda model: model.SerializeToString(deterministic=True))
    read = staticmethod(import_onnx)


class TensorFlow:
    def __init__(self, is_long):
        self.originals = [self.with_control_flow().proto] * 20
        for op, inputs, attributes, _ in test_tensorflow_ops.CASES:
            g = GraphDef()
            getattr(g, op)(*inputs, **attributes)
            self.originals.append(g.proto)
        for archive in map(zipfile.ZipFile, corpus("tensorflow-graphs.zip", is_long)):
            small = [x for x in archive.infolist() if x.filename.endswith(".pb")]
            graphs = [archive.read(x) for x in small if x.file_size < 30_000]
            self.originals += map(g.proto.FromString, graphs)

    @staticmethod
    def with_control_flow():
        g = GraphDef()
        halves = g.function("halves", "x", lambda f, x: [f.Split(0, x, num_split=2)])

        def step(i, y):
            return g.Add(i, 1), *g.cond(g.Less(i, 1), [y], lambda y: [g.Neg(y)], lambda y: [y])

        x = g.PartitionedCall(g.placeholder("x", 4), f=halves)
        g.Reshape(g.loop("loop", [0, x], lambda i, _: g.Less(i, 3), step)[1], g.Shape(x))
        return g

    serialized = staticmethod(Onnx.serialized)
    read = staticmethod(import_tensorflow)


class Flatbuffers:
    def __init__(self, is_long):
        model = flat_graphs.Model()
        flat_graphs.regression(model, flat_graphs.java("Sgd", learningRate=0.5))
        model.op("flat", "reshape", "guess", slots={9: np.int64([-1])})
        model.op("total", "reduce_sum", "flat", family=6, slots={11: np.int32([0])})
        model.op("row", "unstack", "w", slots={9: np.int64([0])})
        files = [path.read_bytes() for path in corpus("samediff-files/*/model.fb", is_long)]
        self.originals = [model.tree()] * 10 + [data for data in files if len(data) < 100_000]

    serialized = staticmethod(flat_graphs.serialized)
    read = staticmethod(import_flatbuffers)


FORMATS = {"own": Own, "onnx": Onnx, "tensorflow": TensorFlow, "flatbuffers": Flatbuffers}


class TooSlow(BaseException):
    pass


def _give_up(*_):
    raise TooSlow


def file_for(kind, seed):
    rng = random.Random(seed)
    original = rng.choice(kind.originals)
    if isinstance(original, bytes):
        return with_changed_bytes(original, rng)
    if rng.random() < 0.25:
        return with_changed_bytes(kind.serialized(original), rng)
    return kind.serialized(mutated(original, rng, JSON_VALUES if isinstance(kind, Own) else ()))


def outcome(kind, seed):
    data = file_for(kind, seed)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        kind.read(data).summary()
    except SameDiffError:
        return "refused"
    except Exception, TooSlow:
        print(f"{type(kind).__name__} {seed}: {traceback.format_exc(-12)}", file=sys.stderr)
        return "failed"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "read"


if __name__ == "__main__":
    rounds = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, _give_up)
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or FORMATS:
        kind = FORMATS[name](rounds >= 1000)
        counts = Counter(outcome(kind, seed) for seed in range(rounds))
        print(name, json.dumps(counts), flush=True)
