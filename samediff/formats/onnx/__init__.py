"""ONNX models, in and out. The onnx package loads only when a model is read or written."""

from samediff.formats.onnx.rules import RULES

__all__ = ["RULES"]
