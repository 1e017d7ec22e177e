"""Times Oarlock beside Paddle, PyTorch and ONNX Runtime: `python -m benchmarks`."""
