"""Rewrite rules. They are tried in the order of these modules, and of their definitions."""

from samediff.passes.rewrites import folding, complex_parts, algebra, views  # isort: skip
from samediff.passes.rewrites.registry import rules_for

__all__ = ["algebra", "complex_parts", "folding", "rules_for", "views"]
