"""Graph to graph: expand a request to primitives, prune it and simplify it."""
