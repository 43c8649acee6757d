"""Pictures: what they show, as read back from the SVG."""

from xml.etree import ElementTree

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import ArgumentError

pytest.importorskip("pygraphviz")


def model():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float32", ("time", 3))
    with sd.name_scope("cell"):
        w = sd.var("w", shape=(3, 3))
        h, _ = sd.scan(lambda h, row: (np.tanh(h @ w + row), None), np.zeros(3, "float32"), x)
    frozen = sd.stop_gradient(sd.var("frozen", np.ones(3)))
    np.exp(h * frozen).sum(name="loss")
    return sd


@pytest.fixture
def drawn(tmp_path):
    def drawn(sd, **options):
        """The lines of text on each node, edge and cluster."""
        sd.draw(tmp_path / "graph.svg", **options)
        found = {"node": [], "edge": [], "cluster": []}
        for group in ElementTree.parse(tmp_path / "graph.svg").findall(".//{*}g/{*}g"):
            found[group.get("class")].append([text.text for text in group.findall("{*}text")])
        return found

    return drawn


def test_scopes_and_bodies_are_boxes_and_promotions_are_marked(drawn):
    picture = drawn(model())
    assert picture["cluster"] == [["cell"], ["scan: body"]]
    assert ["tanh", "float32[3]"] in picture["node"]
    assert ["loss = sum", "float64[]"] in picture["node"]
    assert [lines[0].strip() for lines in picture["edge"] if lines] == ["widens"]


def test_folding_and_one_scope(drawn):
    assert ["cell/", "4 ops", "float32[3]"] in drawn(model(), depth=0)["node"]
    titles = {lines[0] for lines in drawn(model(), scope="cell")["node"]}
    assert {"x", "tanh"} <= titles
    assert "exp" not in titles


def test_the_backward_graph_has_the_gradients_that_flow(drawn):
    titles = {lines[0] for lines in drawn(model(), backward=True)["node"] if "∇" in lines[0]}
    assert titles == {"∇ loss", "∇ exp", "∇ multiply", "∇ cell/scan", "∇ cell/w"}


def test_fused_ops_share_a_box(drawn):
    sd = SameDiff()
    np.tanh(2 * np.exp(sd.placeholder("x", "float32", (None,))))
    assert drawn(sd, fused=True)["cluster"] == [["kernel 1"]]
    sd = model()
    before = sd.summary()
    assert len(drawn(sd, fused=True, backward=True)["cluster"]) > 1
    assert sd.summary() == before


@pytest.mark.parametrize(
    "name",
    ['"];a->b', "<b>&amp;", "\\N\\", "重み", "a\nb\0", "x" * 20000],
    ids=lambda name: ascii(name[:9]),
)
def test_names_stay_text(drawn, name):
    sd = SameDiff("numpy")
    with sd.name_scope(name):
        sd.placeholder(name, "float32", (name,))
    picture = drawn(sd)
    shown = name.replace("\n", "\\n").replace("\0", "\\x00")[:30]
    assert picture["cluster"][0][0].startswith(shown)
    assert picture["node"][0][0].startswith(shown)


def test_formats(tmp_path):
    for name, start in {"a.png": b"\x89PNG", "a.dot": b"digraph", "a.PDF": b"%PDF"}.items():
        model().draw(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(ArgumentError, match=r"\.svg"):
        model().draw(tmp_path / "a.txt")
