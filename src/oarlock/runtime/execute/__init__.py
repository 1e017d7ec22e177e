"""Runs a graph on a device's buffers. It knows nothing of tensors."""
