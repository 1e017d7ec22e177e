"""Files that the first release wrote must open for good. So must the same files, written today."""

import json
import pickle
import re
import shutil

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import paddle
from oarlock.conformance.gaps import Gap, read_gaps
from oarlock.formats import graph_files
from oarlock.formats.checkpoints import layout_file
from oarlock.runtime.capture.replay import replay

from . import many_layers
from .specimens import BIAS, KEPT, PLAIN, QKV, WEIGHT, write_all

X = np.float32([[1, 2, 3]])  # X @ WEIGHT is [16, 22]
merged = paddle.distributed.load_merged_state_dict


@pytest.fixture(scope="module", params=["kept", "new"])
def folder(request, tmp_path_factory):
    """The new files are written where the path has a space, an accent and a pattern's brackets."""
    if request.param == "kept":
        return KEPT
    write_all(folder := tmp_path_factory.mktemp("new") / "modèles [été] 模型")
    return folder


def flat(nest, prefix=""):
    """The formats without nesting join keys with dots."""
    if not isinstance(nest, dict) or not nest:
        return {prefix[:-1]: nest}
    return {key: x for name, item in nest.items() for key, x in flat(item, f"{prefix}{name}.").items()}


def assert_counts_in_bfloat16(x):
    assert x.dtype is paddle.bfloat16 and x.tolist() == [0, 1, 2, 3, 4]


def test_parameters_and_an_optimizers_state(folder):
    weights, moments = paddle.load(folder / "trained.pdparams"), paddle.load(folder / "trained.pdopt")
    assert {key: (x.name, x.tolist()) for key, x in weights.items()} == {
        "weight": ("w", WEIGHT.tolist()),
        "bias": ("b", BIAS.tolist()),
    }
    after_one_step = {"moment1": 0.1, "moment2": 0.001, "beta1_pow_acc": 0.9**2, "beta2_pow_acc": 0.999**2}
    assert moments.keys() == {f"{name}_{slot}_0" for name in "wb" for slot in after_one_step}
    for key, x in moments.items():
        assert_allclose(x, after_one_step[key[2:-2]], 1e-4)
    model = paddle.Model(layer := paddle.nn.Linear(3, 2))
    model.load(str(folder / "trained"))
    assert layer(paddle.to_tensor(X)).tolist() == [[26, 42]]


def test_a_nested_object(folder):
    saved = paddle.load(folder / "nested.pd")
    assert saved["plain"] == PLAIN and saved["array"].tolist() == [10, 20]
    assert_array_equal(saved["tensors"][0], WEIGHT)
    assert_counts_in_bfloat16(saved["tensors"][1])


def test_pickled_layers():
    """Such a file names each class by its module, and holds the attributes that the class had then."""
    saved = pickle.loads((KEPT / "layers.pickle").read_bytes())
    assert saved["place"] == paddle.CPUPlace() and saved["dtype"] is paddle.bfloat16
    assert_array_equal(saved["tensor"], WEIGHT)
    layers, found = saved["layers"], many_layers.results(saved["layers"])
    with np.load(KEPT / "layers.npz") as wanted:
        assert found.keys() == set(wanted)
        for name, result in found.items():
            assert_allclose(result, wanted[name], 1e-4, 1e-5, err_msg=name)
    assert layers.state_dict().keys() == many_layers.made().state_dict().keys()
    layers["Linear"](paddle.ones([1, 4])).sum().backward()
    assert layers["Linear"].bias.grad.tolist() == [1, 1]


def test_flat_safetensors(folder):
    saved = paddle.load(folder / "flat.safetensors", safetensors=True)
    assert_array_equal(saved["weight"], WEIGHT)
    assert_counts_in_bfloat16(saved["half"])


def test_a_programs_state(folder):
    saved = paddle.static.load_program_state(folder / "program")
    wanted = {"w": WEIGHT, "b": BIAS, "w_velocity_0": np.ones((3, 2)), "b_velocity_0": np.ones(2)}
    assert {key: x.tolist() for key, x in saved.items()} == {key: x.tolist() for key, x in wanted.items()}


@pytest.mark.parametrize(
    ("name", "wanted"), [("served", [[26, 42], [-6, -2]]), ("exported", [[104, 168], [192, 64]])]
)
def test_a_model(folder, name, wanted):
    predictor = paddle.inference.create_predictor(paddle.inference.Config(folder, name))
    layer, executor = paddle.jit.load(folder / name), paddle.static.Executor()
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, (feed,), fetches = paddle.static.load_inference_model(folder / name, executor)
        for x, y in zip((X, -X), wanted):
            found = (
                predictor.run([paddle.to_tensor(x)])[0],
                layer(x),
                executor.run(program, {feed: x}, fetches)[0],
            )
            assert [result.tolist() for result in found] == [[y]] * 3


def test_a_graph(folder):
    graph = graph_files.from_json((folder / "graph.json").read_bytes())
    (y,) = replay(graph, [paddle.to_tensor(X), paddle.to_tensor(WEIGHT)])
    assert y.dtype is paddle.int32 and y.tolist() == [32, 44]


@pytest.mark.parametrize(
    "name", ["checkpoint", "with_metadata", "with_pointers", "merged.safetensors", "merged.pdparams", "hub"]
)
def test_a_checkpoint(folder, name):
    state = merged(folder / name)
    assert name not in ("checkpoint", "with_metadata", "with_pointers") or state["plain"] == PLAIN
    state = flat(state)
    assert_array_equal(state.pop("model.qkv"), QKV)
    assert_counts_in_bfloat16(state.pop("model.half"))
    assert state == flat({"plain": PLAIN})


def test_a_checkpoint_in_paddles_distributed_format(folder):
    """It does not record what is fused, so each rank's head of the queries, keys and values lie together."""
    state = merged(folder / "distributed")
    assert_array_equal(state["model"]["qkv"], QKV[:, [0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11]])
    assert_counts_in_bfloat16(state["model"]["half"])
    assert {key: x.item() for key, x in state["plain"].items()} == {"rate": 0.5, "best": np.inf}


def test_a_layout_file(folder):
    mesh, rules = layout_file.read_layout_file(folder / "layout.toml")
    assert mesh.shape == (2,)
    assert rules == (layout_file.Rule("*.qkv", [-1, 0], "qkv", 2), layout_file.Rule("*.half", [0]))


def test_a_file_of_known_gaps(folder):
    assert read_gaps(folder / "gaps.txt", ["sin", "conv2d"]) == [
        Gap("sin", ("float32", "int*"), "bientôt"),
        Gap("conv*", ("*",), "a known gap"),
    ]


def test_the_checkers_report_keeps_its_fields(folder):
    """Other people's tools read it. It may gain fields."""

    def fields(root):
        report = json.loads((root / "report.json").read_bytes())
        return flat(report | {"cells": dict(enumerate(report["cells"]))})

    assert fields(folder).items() >= fields(KEPT).items()
    assert fields(folder)["cells.1.blame"] == "cos"


@pytest.mark.parametrize("name", ["trace.json", "trace.pb"])
def test_a_profilers_trace(folder, name):
    (span,) = paddle.profiler.load_profiler_result(folder / name).get_data().values()
    for wanted in "ProfileStep#0", "outer", "inner":
        (span,) = span.children_node
        assert span.name == wanted


def test_each_file_that_is_written_today_has_a_kept_one(folder):
    def names(root):
        return sorted(re.sub("-[0-9a-f]{16}", "", x.name) for x in root.rglob("[!.]*") if x.stem != "layers")

    assert names(folder) == names(KEPT)


def test_a_later_version_of_our_own_formats_is_refused(tmp_path):
    def later(path):
        return json.dumps(json.loads(path.read_bytes()) | {"version": 2})

    shutil.copytree(KEPT / "checkpoint", folder := tmp_path / "checkpoint")
    (folder / "manifest.json").write_text(later(folder / "manifest.json"))
    safetensors.numpy.save_file({"x": X}, file := tmp_path / "a.safetensors", {"oarlock.version": "2"})
    for read, given in (merged, folder), (merged, file), (graph_files.from_json, later(KEPT / "graph.json")):
        with pytest.raises(ValueError, match="version 2; this Oarlock reads 1"):
            read(given)
