"""Graph-to-graph rewrites that any device may use."""
