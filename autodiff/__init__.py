"""Reverse-mode differentiation over `do_diff`, and the transformations built on it."""
