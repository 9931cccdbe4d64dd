"""From clean tables to a scored model: the split, the graph, profiles, the fit and its evaluation."""
