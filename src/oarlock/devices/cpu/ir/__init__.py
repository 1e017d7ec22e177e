"""What the compiler works on: expressions, kernels, layouts and the target processor."""
