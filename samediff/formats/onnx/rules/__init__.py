"""ONNX's ops in terms of ours, a module for each family.

An op that the standard defines by a function body needs no rule. It has one where an op of ours
is faster or more accurate.
"""

from samediff.formats.onnx.rules import (
    control_flow,
    convolution,
    creation,
    elementwise,
    images,
    indexing,
    layers,
    quantization,
    recurrent,
    reductions,
    shaping,
    signals,
)
from samediff.formats.onnx.rules.table import RULES

__all__ = [
    "RULES", "control_flow", "convolution", "creation", "elementwise", "images", "indexing",
    "layers", "quantization", "recurrent", "reductions", "shaping", "signals",
]  # fmt: skip
