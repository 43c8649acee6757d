"""Comparisons, casts and selection, under SameDiff's names."""

from __future__ import annotations

from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.arithmetic import stop_gradient, where
from samediff.ops.primitives.elementwise import cast

__all__ = ["cast_to", "eq", "gt", "gte", "lt", "lte", "neq", "stop_gradient", "where"]

cast_to = cast
eq, neq = arithmetic.equal, arithmetic.not_equal
lt, lte = arithmetic.less, arithmetic.less_equal
gt, gte = arithmetic.greater, arithmetic.greater_equal
