"""Lowers a graph to the operations of a Paddle model file, and writes that file."""
