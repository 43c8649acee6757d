"""The graph: dtypes, sizes, variables, ops, and how they are recorded and replayed."""
