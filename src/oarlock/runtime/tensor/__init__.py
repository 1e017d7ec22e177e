"""Tensors: dispatch of their calls, views and writes, the tape, and traces."""
