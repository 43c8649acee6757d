"""ONNX's own node tests. Run this module for the counts in docs/onnx.md."""

import sys
import warnings
from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from samediff import SameDiff, import_onnx
from samediff.errors import UnsupportedError
from samediff.formats.onnx.dtypes import CODES

_RANDOM = {"Bernoulli", "RandomUniformLike"}


@cache
def cases() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


def has_our_types(case: Any) -> bool:
    graph = case.model.graph
    return all(
        x.type.tensor_type.elem_type in CODES.values() for x in (*graph.input, *graph.output)
    )


def as_array(value: Any) -> np.ndarray:
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def assert_close(case: Any, results: list[np.ndarray], expected: list[Any]) -> None:
    """The comparison of ONNX's own runner."""
    for found, wanted in zip(results, map(as_array, expected), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        rtol = case.rtol
        if wanted.dtype.name == "bfloat16":
            found, wanted, rtol = found.astype("float32"), wanted.astype("float32"), 2**-6
        np.testing.assert_allclose(found, wanted, rtol, case.atol)


def results_of(sd: SameDiff, case: Any, inputs: list[Any]) -> list[np.ndarray]:
    graph = case.model.graph
    feeds = {x.name: as_array(value) for x, value in zip(graph.input, inputs)}
    found = sd.output(feeds)
    return [found[y.name] for y in graph.output]


def outcome(case: Any, backend: str = "numpy") -> str:
    """One of "passed", "refused" and "random". A wrong result raises."""
    try:
        sd = import_onnx(case.model, backend=backend)
    except UnsupportedError:
        return "refused"
    for inputs, expected in case.data_sets:
        results = results_of(sd, case, inputs)
        if any(node.op_type in _RANDOM for node in case.model.graph.node):
            return "random"
        assert_close(case, results, expected)
    return "passed"


if __name__ == "__main__":
    outcomes = Counter((has_our_types(case), outcome(case, *sys.argv[1:])) for case in cases())
    for (is_ours, kind), count in sorted(outcomes.items(), reverse=True):
        print(f"{count:5} {kind:8} with {'tensors of our dtypes' if is_ours else 'other types'}")
