"""Rewrite rules. They are tried in the order of these modules, and of their definitions."""

from samediff.passes.rewrites import folding, complex_parts, algebra, views, loops  # isort: skip
from samediff.passes.rewrites.registry import rules_for

__all__ = ["algebra", "complex_parts", "folding", "loops", "rules_for", "views"]
