"""Checks an ONNX file, and runs it in ONNX Runtime."""

from collections import Counter

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as state

FAILURES = (state.Fail, state.InvalidArgument, state.RuntimeException)


class Written:
    def __init__(self, path):
        onnx.checker.check_model(str(path), full_check=True)
        self.model, options = onnx.load(path, load_external_data=False), onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)
        self.opset = self.model.opset_import[0].version

    def __call__(self, *arrays):
        return self.session.run(
            None, dict(zip((x.name for x in self.model.graph.input), arrays, strict=True))
        )

    @property
    def kinds(self):
        """How many nodes of each kind it has, those of nested graphs included."""
        counts, graphs = Counter(), [self.model.graph]
        for graph in graphs:
            counts.update(node.op_type for node in graph.node)
            graphs += [attr.g for node in graph.node for attr in node.attribute if attr.HasField("g")]
        return counts
