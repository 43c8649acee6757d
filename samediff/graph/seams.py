"""The places where the graph layer reaches upward. The layers above fill them on import."""

from collections.abc import Callable
from typing import Any

# SDVariable's operators and methods, by name, from samediff.ops. "ufunc" and "function" answer
# NumPy's dispatch.
operators: dict[str, Callable[..., Any]] = {}

# "do_diff" from samediff.autodiff: the gradient of an op that is defined by a body of other ops.
# "jvp", for gradient rules that take a limit.
differentiation: dict[str, Callable[..., Any]] = {}

# "eagerly" from samediff.runtime: the values of the variables that a function records.
execution: dict[str, Callable[..., Any]] = {}

# "foreign_names" from samediff.formats: what ONNX or TensorFlow calls an op.
formats: dict[str, Callable[..., Any]] = {}
