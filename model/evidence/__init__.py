"""What the history and the graph say about a case, as of its time and at a cost that does not grow with them."""
