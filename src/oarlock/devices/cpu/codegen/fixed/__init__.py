"""Kernels that no graph is compiled for: they take all sizes as arguments, and the direct tier calls them."""
