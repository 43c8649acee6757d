"""NumPy's functions that no namespace has under a name of its own. Importing registers them."""

from samediff.ops.numpy_api import arrays, ufuncs

__all__ = ["arrays", "ufuncs"]
