"""A random graph is a short script. Running it records the graph and makes up its data."""

import re
import zlib
from functools import cached_property
from textwrap import dedent, indent

import numpy as np

from samediff import SameDiff
from samediff.graph.dtypes import as_dtype, kind

_SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, np.nan]


def made_up(dtype, shape, values, seed):
    """`values` is "plain", "tied", "extreme", or a range of integers."""
    dtype, rng = as_dtype(dtype), np.random.default_rng(seed)
    if isinstance(values, range):
        array = rng.integers(values.start, values.stop, shape)
    elif kind(dtype) == "b":
        array = rng.random(shape) < 0.6
    elif kind(dtype) in "iu" and values == "extreme":
        limits = np.iinfo(dtype)
        edges = np.array([limits.min, limits.max, limits.max - 1, 0, 1], dtype)
        anywhere = rng.integers(limits.min, limits.max, shape, dtype)
        array = np.where(rng.random(shape) < 0.3, rng.choice(edges, shape), anywhere)
    elif kind(dtype) in "iu" or values == "tied":
        array = rng.integers(0 if kind(dtype) == "u" else -3, 5, shape)
    elif kind(dtype) == "c":
        array = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    else:
        array = rng.standard_normal(shape)
        if values == "extreme":  # Few, or every sum would be NaN.
            rare = rng.random(shape) < min(0.3, 8 / max(np.size(array), 1))
            array = np.where(rare, rng.choice(_SPECIAL, shape), array)
    return np.array(array).astype(dtype)


class Script:
    """A script declares leaves with `feed`, `var` and `constant`, and marks results with `output`.

    An axis of a feed is a size, or one in a string to leave it open: "7" has a name and "?7" none.
    """

    def __init__(self, source=""):
        self.sd = SameDiff("numpy")
        self.feeds, self.outputs, self.updates = {}, [], {}
        self.names = {
            "np": np,
            "sd": self.sd,
            "feed": self._feed,
            "var": lambda *leaf: self.sd.var(None, _data(*leaf)),
            "constant": lambda *leaf: self.sd.constant(_data(*leaf)),
            "output": self.outputs.append,
            "update": self.updates.__setitem__,
        }
        self.run(source)

    def run(self, source):
        with self.sd.graph.reentered():
            exec(source, self.names)

    @property
    def shapes(self):
        return [array.shape for array in self.feeds.values()]

    @cached_property
    def function(self):
        return self.sd.function(list(self.feeds), self.outputs, self.updates)

    @property
    def plan(self):
        return self.function.executor_for(self.shapes).plan

    def _feed(self, dtype, axes, values, seed):
        declared = [n if isinstance(n, int) else None if "?" in n else f"n{n}" for n in axes]
        x = self.sd.placeholder(f"x{len(self.feeds)}", dtype, declared)
        self.feeds[x] = _data(dtype, [int(str(n).strip("?")) for n in axes], values, seed)
        return x


def _data(dtype, shape, values, seed):
    return made_up(dtype, shape, values, [seed, zlib.crc32(repr((dtype, *shape)).encode())])


def names_in(text):
    return re.findall(r"\b[a-z]\d+\b", text)


def without_dead_code(source):
    """`source` without the lines and functions whose results nothing uses."""
    needed, kept = set(), []
    for statement in reversed(re.findall(r"^\S.*(?:\n .*)*", source, re.MULTILINE)):
        head, _, body = statement.partition("\n")
        defined = [] if head.startswith("return") else names_in(re.split(r"[=(]", head)[0])
        if not defined or needed.intersection(defined):
            kept.append(f"{head}\n{indent(without_dead_code(dedent(body)), '    ')}".rstrip())
            needed.update(names_in(kept[-1]))
    return "\n".join(reversed(kept))
