"""Writes a graph as an ONNX model. Its modules need the `onnx` library, which is an extra."""

try:
    import onnx as _library  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "writing ONNX needs the library onnx: pip install onnx", name=error.name
    ) from None
