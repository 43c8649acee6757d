"""Graphs and weights in files."""
