"""The table of rules, and what a rule can ask about its node."""

from dataclasses import dataclass

from samediff.formats.importing.rules import Rules

RULES = Rules("ONNX")


@dataclass(frozen=True)
class Node:
    """`opset` is the version of the node's domain, and `output_count` how many results it lists."""

    opset: int
    output_count: int
