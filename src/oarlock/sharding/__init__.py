"""Meshes, boxes and the planner that moves elements between layouts. It needs only NumPy."""
