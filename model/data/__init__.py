"""Cascades, the history, the graph and profiles as arrays, and what of them a case may see."""
