"""Reports on a graph, for people."""
