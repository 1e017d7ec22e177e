"""Writes one small file of each format. `kept/` holds what releases wrote, and those never change."""

import contextlib
import pickle
import shutil
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from oarlock import paddle
from oarlock.cli import ckpt
from oarlock.conformance import reports
from oarlock.conformance.findings import Cell, Report
from oarlock.conformance.isolation import Identity
from oarlock.formats import graph_files
from oarlock.graph import OPS, TensorType, build, dtypes
from oarlock.paddle.static import InputSpec

from . import many_layers

KEPT = Path(__file__).with_name("kept")
WEIGHT, BIAS = np.arange(6, dtype="float32").reshape(3, 2), np.float32([10, 20])
QKV = np.arange(24, dtype="float32").reshape(2, 12)
PLAIN = {"rate": 0.5, "best": np.inf, "none": None, "flags": [True, "é"], "by": {3: (1, 2)}, "empty": {}}
LAYOUT = """mesh = "2"

[[tensor]]
match = "*.qkv"  # the queries, keys and values
split = [-1, 0]
fused = "qkv"
heads = 2

[[tensor]]
match = "*.half"
split = [0]
"""


def linear():
    def attribute(name, values):
        return paddle.ParamAttr(name, paddle.nn.initializer.Assign(values))

    return paddle.nn.Linear(3, 2, attribute("w", WEIGHT), attribute("b", BIAS))


def write_saved_objects():
    """`Model.save` calls `paddle.save` on state dicts. The step has gradients of 1, and a rate of 0."""
    model = paddle.Model(layer := linear())
    optimizer = paddle.optimizer.Adam(0.0, parameters=layer.parameters())
    layer(paddle.ones([1, 3])).sum().backward()
    optimizer.step()
    model.prepare(optimizer)
    model.save("trained")
    half = paddle.arange(5).astype("bfloat16")
    paddle.save({"tensors": [layer.weight, half], "array": BIAS, "plain": PLAIN}, "nested.pd", protocol=2)
    paddle.save({"weight": layer.weight, "half": half}, "flat.safetensors", safetensors=True)


def write_models():
    layer = linear()

    def doubled_until_large(x):
        y = layer(x)
        y = paddle.static.nn.cond(y.sum() < 0, lambda: -y, lambda: y)
        return paddle.static.nn.while_loop(lambda y: y.max() < 100, lambda y: [y * 2], [y])[0]

    paddle.jit.save(doubled_until_large, "exported", [InputSpec([None, 3])])
    static, executor = paddle.static, paddle.static.Executor()
    main, start = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.scope_guard(static.Scope()), static.program_guard(main, start):
            y = linear()(x := static.data("x", [None, 3]))
            paddle.optimizer.Momentum(0.0).minimize(y.sum())
            executor.run(start)
            executor.run(main, {"x": np.ones((1, 3), "float32")})
            static.save(main, "program")
            static.save_inference_model("served", [x], [y], executor)
    finally:
        paddle.disable_static()


def write_graph():
    def body(x, weight):
        y = OPS["matmul"](x, weight, transpose_x=False, transpose_y=False) * 2
        return OPS["cast"](OPS["reshape"](y, shape=(2,)), dtype=dtypes.int32)

    graph = build(body, [TensorType(dtypes.float32, shape) for shape in [(1, 3), (3, 2)]])
    Path("graph.json").write_text(graph_files.to_json(graph))


def write_checkpoints():
    model = {"qkv": QKV, "half": paddle.arange(5).astype("bfloat16")}
    paddle.distributed.save_state_dict({"model": model, "plain": PLAIN}, "checkpoint")
    Path("layout.toml").write_text(LAYOUT)
    for command in [
        "reshard checkpoint checkpoint --layout layout.toml --force",
        "reshard checkpoint distributed --mesh 2 --format paddle",
        "merge checkpoint merged.safetensors",
        "merge checkpoint merged.pdparams",
        "merge checkpoint hub --max-shard-size 100",
    ]:
        result = CliRunner().invoke(ckpt.app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    # Earlier releases wrote fewer files.
    shutil.copytree("checkpoint", "with_pointers")
    for path in Path("checkpoint").glob("*.distcp"):
        path.unlink()
    shutil.copytree("checkpoint", "with_metadata")
    Path("checkpoint/0.metadata").unlink()


def write_gaps():
    text = "# ours\nsin float32, int*  # bientôt\nconv*\n"
    Path("gaps.txt").write_text(text, "utf-8-sig", newline="\r\n")


def write_traces():
    profiler = paddle.profiler.Profiler(on_trace_ready=lambda _: None)
    with profiler, paddle.profiler.RecordEvent("outer"), paddle.profiler.RecordEvent("inner"):
        pass
    profiler.export("trace.json", "json")
    profiler.export("trace.pb", "pb")


def write_report():
    cells = [Cell("sin", "float32", "native", 3), Cell("cos", "int8", "wrong", 1, problem="off", blame="cos")]
    report = Report(Identity("toy", "a made-up device", True, True), cells, 1.5)
    Path("report.json").write_text(reports.as_json(report))


def write_layers():
    """With what each computes. It is not among the `WRITERS`, since it takes seconds."""
    paddle.seed(0)
    np.random.seed(0)
    layers = many_layers.made()
    beside = {"place": paddle.CPUPlace(), "tensor": paddle.to_tensor(WEIGHT), "dtype": paddle.bfloat16}
    Path("layers.pickle").write_bytes(pickle.dumps({"layers": layers, **beside}, 4))
    np.savez("layers.npz", **many_layers.results(layers))


WRITERS = (
    write_saved_objects, write_models, write_graph, write_checkpoints, write_gaps, write_traces, write_report,
)  # fmt: skip


def write_all(folder):
    folder.mkdir()
    with contextlib.chdir(folder):
        for write in WRITERS:
            write()
