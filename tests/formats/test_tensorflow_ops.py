"""Single TensorFlow ops whose meaning differs from that of our nearest one."""

import numpy as np
import pytest
import scipy.special

from samediff import import_tensorflow
from tests.formats.graph_defs import GraphDef, tensor

INF = float("inf")
M = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
ROW = np.float32([0, 1, 2, 3]).reshape(1, 1, 4, 1)
Z = np.complex64([3 + 4j, -2])
BOXES = [[0.0, 0, 1, 2], [0, 1, 1, 3], [5, 5, 6, 6]]
EVERY_OTHER = {"strides": [1, 1, 2, 1], "padding": "SAME"}


def row(*values):
    return np.float32(values).reshape(1, 1, -1, 1)


# The op, its inputs, its attributes and its results.
CASES = [
    ("Div", [[7, -7], -2], {}, [[-3, 3]]),
    ("Mod", [[7, -7], 2], {}, [[1, -1]]),
    ("TruncateDiv", [[7.0, -7.0], 2.0], {}, [[3.0, -3.0]]),
    ("DivNoNan", [1.0, [0.0, 2.0]], {}, [[0.0, 0.5]]),
    ("Round", [[0.5, 1.5]], {}, [[0.0, 2.0]]),
    ("LeftShift", [1, [-1, 40]], {}, [[1, -(2**31)]]),
    ("Bitcast", [[0x01020304]], {"type": np.uint8}, [np.uint8([[4, 3, 2, 1]])]),
    ("Polygamma", [[0.0, 2.0], 1.5], {}, [scipy.special.polygamma([0, 2], 1.5).tolist()]),
    ("Equal", [[1, 2], [1, 2, 3]], {"incompatible_shape_error": False}, [False]),
    ("Select", [[True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]]], {}, [[[1, 2], [7, 8]]]),
    ("Angle", [Z], {"Tout": np.float32}, [np.angle(Z)]),
    ("ComplexAbs", [Z], {}, [[5.0, 2.0]]),
    ("Complex", [Z.real, Z.imag], {}, [Z]),
    ("Cast", [Z], {"DstT": np.int32}, [[3, -2]]),
    ("FFT", [Z], {}, [np.fft.fft(Z)]),
    ("Mean", [[-3, -4], 0], {}, [-3]),
    ("Max", [M[:0], 0], {}, [[-INF] * 4]),
    ("Sum", [M, np.int32([])], {}, [M]),
    ("CumulativeLogsumexp", [[0.0, 0.0], 0], {"exclusive": True}, [[-INF, 0.0]]),
    ("UnsortedSegmentSum", [[1, 2, 4], [1, -1, 1], 3], {}, [[0, 5, 0]]),
    ("Bincount", [[1, 1, 7], 3, np.int32([])], {}, [[0, 2, 0]]),
    ("HistogramFixedWidth", [[-9.0, 1.0, 9.0], [0.0, 3.0], 3], {}, [[1, 1, 1]]),
    ("UniqueWithCounts", [[5, 1, 5]], {}, [[5, 1], [0, 1, 0], [2, 1]]),
    ("UniqueV2", [[[5, 1, 5], [2, 2, 2]], [1]], {}, [[[5, 1], [2, 2]], [0, 1, 0]]),
    ("Xlogy", [0.0, [np.nan, 0.0]], {}, [[0.0, 0.0]]),
    ("Igamma", [0.0, 1.0], {}, [np.nan]),
    ("NextAfter", [1.0, [2.0]], {}, [[1 + 2.0**-23]]),
    ("HSVToRGB", [[1.5, 1.0, 1.0]], {}, [[1.0, 0, 0]]),
    ("LogMatrixDeterminant", [[[2j]]], {}, [1j, complex(np.log(2))]),
    ("ConjugateTranspose", [[[True]], [1, 0]], {}, [[[True]]]),
    ("Conv2D", [[[[[3]]]], [[[[2]]]]], EVERY_OTHER, [[[[[6]]]]]),
    (
        "ExtractVolumePatches",
        [M.reshape(1, 3, 1, 4, 1)],
        {"ksizes": [1, 2, 1, 2, 1], "strides": [1, 2, 1, 2, 1], "padding": "SAME"},
        [[[[[[1.0, 2, 5, 6], [3, 4, 7, 8]]], [[[9, 10, 0, 0], [11, 12, 0, 0]]]]]],
    ),
    (
        "BatchNormWithGlobalNormalization",
        [row(1, 5), [1.0], [3.0], [7.0], [9.0]],
        {"variance_epsilon": 1.0, "scale_after_normalization": False},
        [row(7, 9)],
    ),
    ("InTopKV2", [M, [3, 0, 9], 2], {}, [[True, False, False]]),
    ("Reshape", [M[:0], [0, -1, 2]], {}, [M[:0].reshape(0, 2, 2)]),
    ("BroadcastArgs", [[2, 1, 3], [4, 1]], {}, [[2, 4, 3]]),
    ("RaggedRange", [[0, 5], [3, 5], 2], {}, [np.int64([0, 2, 2]), [0, 2]]),
    ("MirrorPad", [[1, 2, 3], [[2, 1]]], {"mode": "REFLECT"}, [[3, 2, 1, 2, 3, 2]]),
    ("GatherV2", [M, [[3], [0], [1]], 1], {"batch_dims": 1}, [[[4.0], [5.0], [10.0]]]),
    ("Where", [M % 6 == 0], {}, [np.argwhere(M % 6 == 0)]),
    ("MatrixDiagPartV3", [M, [1, 2], 0.0], {}, [[[0.0, 3, 8], [2, 7, 12]]]),
    ("MatrixDiagV2", [[1, 2], -1, -1, -1, 9], {}, [[[9, 9, 9], [1, 9, 9], [9, 2, 9]]]),
    ("BatchMatMulV2", [Z[:, None], Z[:, None]], {"adj_x": True}, [[[29 + 0j]]]),
    ("Conv2D", [ROW, row(1, 1, 1).reshape(1, 3, 1, 1)], EVERY_OTHER, [row(3, 5)]),
    (
        "Conv2DBackpropInput",
        [[1, 1, 3, 1], row(1, 2, 4).reshape(1, 3, 1, 1), row(1, 10)],
        EVERY_OTHER,
        [row(2, 14, 20)],
    ),
    ("AvgPool", [ROW], {"ksize": [1, 1, 3, 1], **EVERY_OTHER}, [row(1, 2.5)]),
    ("ResizeNearestNeighbor", [ROW, [1, 3]], {"align_corners": True}, [row(0, 2, 3)]),
    ("ResizeBicubic", [ROW, [1, 3]], {"align_corners": True}, [row(0, 1.5, 3)]),
    ("ResizeArea", [ROW, [1, 2]], {}, [row(0.5, 2.5)]),
    (
        "NonMaxSuppressionV5",
        [BOXES, [0.9, 0.8, 0.75], 4, 0.2, 0.0, 0.5],
        {"pad_to_max_output_size": True},
        [[0, 2, 1, 0], [0.9, 0.75, float(0.8 * np.exp(-1 / 9)), 0], 3],
    ),
    (
        "FakeQuantWithMinMaxArgs",
        [[-5.0, 0.4, 0.6, 5.0]],
        {"min": -0.9, "max": 2.1, "num_bits": 2},
        [[-1.0, 0, 1, 2]],
    ),
    (
        "FusedBatchNormV3",
        [row(1, 3), [2.0], [1.0], [0.0], [0.0]],
        {"epsilon": 0.0},
        [row(-1, 3), [2.0], [2.0]],
    ),
]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "results"), CASES, ids=[c[0] for c in CASES]
)
def test_op(op, inputs, attributes, results):
    g = GraphDef()
    getattr(g, op)(*inputs, name="y", **attributes)
    sd = import_tensorflow(bytes(g), "numpy").dup()
    for i, expected in enumerate(results):
        found = sd[f"y:{i}" if i else "y"].eval()
        np.testing.assert_allclose(found, tensor(expected), 1e-6, 1e-6, strict=True)


def test_random_ops_differ_from_each_other_and_stay_in_range():
    g = GraphDef()
    names = [g.RandomUniformInt([200], -2, 3, Tout=np.int32, seed=1) for _ in range(2)]
    first, second = import_tensorflow(bytes(g), "numpy").output({}, *names).values()
    assert set(first) == set(range(-2, 3)) and (first != second).any()
