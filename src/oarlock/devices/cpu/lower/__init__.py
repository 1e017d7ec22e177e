"""Turns a graph's nodes into kernels."""
