"""Frozen TensorFlow graphs."""

from samediff.formats.tensorflow.graph import import_graph
from samediff.formats.tensorflow.rules import RULES

__all__ = ["RULES", "import_graph"]
