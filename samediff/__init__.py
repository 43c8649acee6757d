"""Computation graphs with inferred dtypes and gradients, compiled to native CPU code."""

import os
from importlib import import_module
from typing import Any

from samediff.autodiff.transforms import custom_gradient
from samediff.errors import SameDiffError
from samediff.graph.composite import composite
from samediff.graph.function import DifferentialFunction, OpType
from samediff.graph.patterns import Pattern
from samediff.graph.variable import SDVariable, VariableType
from samediff.importers import import_flatbuffers, import_onnx, import_tensorflow
from samediff.ops.dynamic import DynamicCustomOp
from samediff.ops.meta_op import MetaOp, MetaOpKind
from samediff.ops.tensor_array import TensorArray
from samediff.same_diff import SameDiff

__all__ = [
    "DifferentialFunction",
    "DynamicCustomOp",
    "MetaOp",
    "MetaOpKind",
    "OpType",
    "Pattern",
    "SDVariable",
    "SameDiff",
    "SameDiffError",
    "TensorArray",
    "VariableType",
    "composite",
    "custom_gradient",
    "import_flatbuffers",
    "import_onnx",
    "import_tensorflow",
]

if os.environ.get("PMI_SIZE", "1") != "1":  # This is one of several ranks that MPICH started.
    from samediff.training.distributed.cluster import end_job_on_early_errors

    end_job_on_early_errors()


def __getattr__(name: str) -> Any:
    """What would slow the import down loads on first use."""
    if name == "training":
        return import_module("samediff.training")
    if name == "__version__":
        return import_module("importlib.metadata").version("samediff")
    raise AttributeError(f"module 'samediff' has no attribute {name!r}")
