"""Model, parameter and checkpoint files. This layer knows arrays, not tensors."""
