"""Whatever happens to a file, reading it soon gives a graph or a SameDiffError."""

import json
import random
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from samediff import SameDiff, import_onnx, import_tensorflow
from samediff.errors import FileFormatError
from samediff.formats.importing import guard
from samediff.ops import base, math
from tests.formats import version_1
from tests.formats.graph_defs import GraphDef
from tests.formats.onnx.test_import import model_of
from tests.formats.support import document_of, rewritten


@pytest.fixture
def path(tmp_path):
    version_1.build().save(tmp_path / "model.sd")
    return tmp_path / "model.sd"


def test_changed_bytes_are_noticed_unless_they_mean_nothing(path):
    rng, original = random.Random(0), path.read_bytes()
    for _ in range(150):
        content = bytearray(original)
        # The headers lie toward the end.
        at = len(content) - 1 - int(len(content) * rng.random() ** 3)
        content[at : at + rng.choice([0, 1, 1, 1, 8, len(content)])] = rng.randbytes(1)
        path.write_bytes(content)
        with suppress(FileFormatError):
            SameDiff.load(path).save(path)
            assert path.read_bytes() == original


@pytest.mark.parametrize("rounds", [60, pytest.param(5000, marks=pytest.mark.slow)])
def test_mutated_files_of_every_format(rounds):
    command = [sys.executable, "-m", "tests.formats.mutations", str(rounds)]
    run = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    outcomes = [set(json.loads(line.split(" ", 1)[1])) for line in run.stdout.splitlines()]
    assert outcomes == [{"read", "refused"}] * 4, run.stderr


@pytest.mark.parametrize("op", [np.diff, np.polyder, np.polyint, math.polygamma, base.split])
def test_a_saved_op_cannot_ask_for_countless_others(op, tmp_path):
    sd = SameDiff()
    op(sd.placeholder("x", "float32", (None,)), 2)
    sd.save(path := tmp_path / "op.sd")
    document = document_of(path)
    arguments = document["ops"][0]["arguments"]
    arguments.update({name: 2**40 for name, value in arguments.items() if value == 2})
    with pytest.raises(FileFormatError, match="can be at most"):
        SameDiff.load(rewritten(path, document))


def calling(levels, body):
    """Each function calls the next as often as `body` says."""
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [body.replace("NEXT", f"local.F{i + 1}") for i in range(levels)] + ["y = Neg(x)"]
    functions = " ".join(f"{header} F{i} (x) => (y) {{ {text} }}" for i, text in enumerate(bodies))
    return model_of("(float x) => (y) { y = local.F0(x) }", functions=functions)


def test_calls_are_limited_in_depth_and_in_number(monkeypatch):
    assert import_onnx(calling(31, "y = NEXT(x)"), "numpy")["y"].eval({"x": 1}) == -1
    with pytest.raises(FileFormatError, match="nested over 32 deep"):
        import_onnx(calling(32, "y = NEXT(x)"))
    monkeypatch.setattr(guard, "MOST_GROWTH", 5)
    with pytest.raises(FileFormatError, match="over 5 times as large"):
        import_onnx(calling(30, "a = NEXT(x)  y = NEXT(a)"))


def test_a_few_bytes_cannot_ask_for_many():
    splitting, repeating = GraphDef(), GraphDef()
    splitting.Unpack(splitting.placeholder("x", -1), num=2**30)
    repeating.constant(np.zeros(0, np.float32))
    repeating.proto.node[0].attr["value"].tensor.tensor_shape.dim[0].size = 2**30
    for g, reason in ((splitting, "the limit is 10,000"), (repeating, "over 2 GiB")):
        with pytest.raises(FileFormatError, match=reason):
            import_tensorflow(bytes(g))
