"""The samediff command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from samediff import SameDiff
from samediff.command import main
from tests.formats.graph_defs import GraphDef

NAME = 'y "<重み>"\n'


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float32", ("batch", 2))
    np.tanh(x @ sd.var("w", np.ones((2, 3)))).rename(NAME)
    sd.save("model.sd")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_inspect(run):
    assert "2 ops, 6 parameters" in run("inspect", "model.sd")
    assert "'w' (float64) widens matmul" in run("inspect", "model.sd", "--why", NAME)
    Path("model.sd").rename("model")
    listing = json.loads(run("inspect", "model", "--format", "sd", "--json"))
    assert (listing["inputs"], listing["outputs"]) == (["x"], [NAME])
    assert listing["variables"][-1] == {
        "name": NAME,
        "type": "array",
        "op": "tanh",
        "inputs": ["matmul"],
        "dtype": "float64",
        "shape": ["batch", 3],
    }


def test_draw(run):
    run("draw", "model.sd", "graph.dot", "--backward")
    assert "∇ w" in Path("graph.dot").read_text(encoding="utf-8")


def test_convert_precision(run):
    run("convert", "model.sd", "half.sd", "--precision", "bfloat16")
    assert SameDiff.load("half.sd")[NAME].dtype == "bfloat16"


def test_a_tensorflow_graph_converts(run):
    g = GraphDef()
    g.Neg(g.placeholder("x", 2), name="y")
    Path("frozen.pb").write_bytes(bytes(g))
    run("convert", "frozen.pb", "frozen.sd")
    assert " x       frozen.pb\n" in run("inspect", "frozen.sd")
    assert SameDiff.load("frozen.sd", "numpy")["y"].eval({"x": [1, 2]}).tolist() == [-1, -2]


def test_to_onnx_and_back(run):
    pytest.importorskip("onnx")
    run("convert", "model.sd", "model.onnx", "--precision", "float32")
    run("convert", "model.onnx", "back.sd")
    y = SameDiff.load("back.sd", "numpy")[NAME]
    assert (y.dtype, y.shape) == ("float32", ("batch", 3))
    assert y.eval({"x": [[1, 0]]}) == pytest.approx(np.tanh(1))


def test_clearing_the_cache_spares_other_files(run, monkeypatch, tmp_path):
    monkeypatch.setenv("SAMEDIFF_CACHE_DIR", str(tmp_path))
    Path("0" * 64 + ".o").write_bytes(b"code")
    assert run("cache") == f"{tmp_path}: 1 compiled function, 4 bytes\n"
    assert "removed 1" in run("cache", "--clear")
    assert [path.name for path in tmp_path.iterdir()] == ["model.sd"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("inspect absent.sd", "No such file"),
        ("inspect junk.sd", "junk.sd"),
        ("inspect junk.sd --format pb", "GraphDef"),
        ("inspect junk.sd --format fb", "SameDiff"),
        ("inspect junk.sd --format onnx", "ONNX"),
        ("inspect model.txt", "must end in .sd"),
        ("inspect model.sd --why ww", "Did you mean 'w'?"),
        ("draw model.sd graph.gif", ".svg"),
        ("convert model.sd absent/model.sd", "No such file"),
    ],
)
def test_errors_are_plain(capsys, line, reason):
    Path("junk.sd").write_text("junk")
    assert main(line.split()) == 1
    out, error = capsys.readouterr()
    assert (out, error[:10]) == ("", "samediff: ")
    assert reason in error


def test_as_a_program():
    command, root = [sys.executable, "-m", "samediff"], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:15]) == (2, "usage: samediff")
