"""The table of variables, and how all reports treat names and large graphs."""

from html.parser import HTMLParser

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import ArgumentError, UnknownNameError


def layers(count):
    sd = SameDiff("numpy")
    h = sd.placeholder("x", "float32", ("batch", 4))
    for i in range(count):
        with sd.name_scope("net"), sd.name_scope(f"layer{i}"):
            h = np.tanh(h @ sd.var("w", shape=(4, 4)))
    return sd


def rows(summary):
    return {line.split()[0]: line.split() for line in summary.split("\n\n")[0].splitlines()[2:]}


def test_columns_and_totals():
    summary = layers(2).summary()
    assert rows(summary)["net/layer0/w"][1:] == ["variable", "float32", "[4,", "4]", "16", "64"]
    assert rows(summary)["x"][-1] == "16*batch"
    assert rows(summary)["net/layer1/tanh"][-1].startswith("test_summary.py:")
    assert summary.endswith("4 ops, 32 parameters, 128 bytes stored")
    assert SameDiff().summary().endswith("0 ops, 0 parameters, 0 bytes stored")


def test_weights_that_are_constants_are_counted_apart():
    sd = SameDiff()
    sd.constant(np.ones((2, 3))) * 2.0
    assert "0 parameters (6 floats in constants, which do not train), 48 bytes" in sd.summary()


def test_scopes_fold():
    sd = layers(100)
    assert list(rows(sd.summary(0))) == ["x", "net/"]
    assert "1,600" in rows(sd.summary(0))["net/"]
    assert list(rows(sd.summary()))[:3] == ["x", "net/layer0/", "net/layer1/"]
    assert len(rows(sd.summary(max_rows=None))) == 301
    assert len(rows(sd.summary(scope="net/layer7"))) == 3
    assert "... 291 rows" in sd.summary(2, max_rows=10)
    assert sd._repr_html_().count("<details") == 101
    with pytest.raises(UnknownNameError, match="net/layer7"):
        sd.summary(scope="net/layer7x")
    with pytest.raises(ArgumentError, match="negative"):
        sd.summary(-1)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_stay_text():
    sd = SameDiff("numpy")
    x = sd.var('<img src="x">{0}/重み\n\x1b[2J', np.float32([-1]))
    y = np.floor(np.log(x * np.ones(1))).rename("<img>重み'")
    reports = [sd.explain_dtype(y), sd.explain_nan(y), sd.explain_gradient(y, x)]
    for shown in (sd.summary(), x, *reports, sd.explain_precision("float16")):
        page = Page(shown._repr_html_())
        assert "img" not in page.tags
        assert "重み" in page.text
        assert "\x1b" not in page.text + str(shown)


def test_a_long_chain_needs_no_recursion_and_gives_short_reports():
    sd = SameDiff("numpy")
    x = sd.var("x", np.float32(-1))
    y = np.log(x)
    for _ in range(600):
        y = np.floor(y * np.float64(2))
    assert len(sd.explain_dtype(y).widenings) == len(sd.explain_gradient(y, x).blockers) == 600
    assert [fault.name for fault in sd.explain_nan(y).faults] == ["log"]
    assert str(sd.explain_dtype(y)).endswith("and 588 more")
    assert "ops: 600 multiply, 600 floor, 1 log" in sd.summary()
