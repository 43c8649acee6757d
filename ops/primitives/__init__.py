"""The few ops that the executors know. Every other op is a composite of these.

Elementwise primitives promote and broadcast as NumPy does. The others are strict: a composite
settles dtypes, ranks and axes before it records one.
"""
