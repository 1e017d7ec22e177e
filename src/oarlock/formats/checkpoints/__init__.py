"""Sharded checkpoints in every format, read and written a chunk at a time."""
