"""Each limit on files: what lies at it is read, and what lies beyond is refused."""

import functools
import io
import json
import os
import pickle
import shutil

import numpy as np
import pytest
import safetensors.numpy

from oarlock import paddle
from oarlock.conformance.gaps import read_gaps
from oarlock.formats import graph_files, limits, model
from oarlock.formats.checkpoints.layout_file import read_layout_file
from oarlock.formats.checkpoints.opening import open_checkpoint
from oarlock.graph.types import MOST_ELEMENTS
from oarlock.runtime.capture.replay import replay

from . import mutations
from .specimens import KEPT

dist = paddle.distributed


def nested(depth, wrap):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), 1)


def safetensors_of(path, header, data=b""):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def test_the_depth_of_a_saved_object():
    deepest = nested(limits.DEPTH, lambda x: [x])
    paddle.save(deepest, file := io.BytesIO())
    assert paddle.load(io.BytesIO(file.getvalue())) == deepest
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        paddle.load(io.BytesIO(pickle.dumps([deepest])))
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        paddle.save([deepest], io.BytesIO())


def test_the_depth_of_a_checkpoint(tmp_path):
    dist.save_state_dict(deepest := nested(limits.DEPTH, lambda x: {"a": x}), tmp_path)
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        dist.save_state_dict({"a": deepest}, tmp_path)
    assert dist.load_merged_state_dict(tmp_path) == deepest


def test_the_depth_of_a_models_branches():
    def around(inner):
        return model.Block(operations=[model.Operation("if", {}, {}, {}, [] if inner == 1 else [inner])])

    model.check_uses(deepest := nested(1 + limits.DEPTH, around))
    with pytest.raises(ValueError, match="nested more than 100 deep"):
        model.check_uses(around(deepest))


@pytest.mark.parametrize(
    ("most", "beyond", "cause"),
    [
        ([0] * limits.AXES, [0] * (limits.AXES + 1), "65 axes, and the limit is 64"),
        ([0, MOST_ELEMENTS], [0, MOST_ELEMENTS + 1], "no tensor has the sizes"),
        ([0], [-1, 0], "no tensor has the sizes"),
    ],
)
def test_the_shape_of_a_tensor(tmp_path, most, beyond, cause):
    def opened(shape):
        header = {"x": {"dtype": "U8", "shape": shape, "data_offsets": [0, 0]}}
        return open_checkpoint(safetensors_of(tmp_path / "a.safetensors", header))

    assert opened(most).entries["x"].shape == tuple(most)
    with pytest.raises(ValueError, match=cause):
        opened(beyond)


def test_a_graph_whose_result_no_machine_could_hold():
    content = [[["uint8", [1 << 40, 1]], ["uint8", [1, 1 << 40]]], [["add", [0, 1], {}]], [2]]
    with pytest.raises(ValueError, match="the graph: no machine could hold"):
        graph_files.from_json(json.dumps({"version": 1, "graph": content}))


def test_a_graphs_message_is_not_a_format_string():
    problem = "{value} of {limit}, {value.real:>9999999999} {"
    check = ["check", [0, 1, 0], {"error": {"error": "IndexError"}, "problem": problem}]
    text = json.dumps({"version": 1, "graph": [[["int64", []], ["bool", []]], [check], [2]]})
    with pytest.raises(IndexError, match=r"7 of 7, \{value.real:>9999999999\} \{"):
        replay(graph_files.from_json(text), [paddle.to_tensor(7), paddle.to_tensor(False)])[0].item()


def test_the_ranks_of_a_mesh(tmp_path):
    (path := tmp_path / "layout.toml").write_text(f"mesh = [2, {limits.RANKS // 2}]")
    assert len(read_layout_file(path).mesh.ranks) == limits.RANKS
    path.write_text(f"mesh = {limits.RANKS + 1}")
    with pytest.raises(ValueError, match="more than 131072 ranks"):
        read_layout_file(path)


def test_the_length_of_a_key(tmp_path):
    dist.save_state_dict(longest := {"a": {"b" * (limits.KEY_LENGTH - 2): 1}}, tmp_path)
    assert dist.load_merged_state_dict(tmp_path) == longest
    with pytest.raises(ValueError, match="over 1000 characters"):
        dist.save_state_dict({"aa": longest["a"]}, tmp_path)


@pytest.mark.parametrize(
    ("name", "most", "read"),
    [
        ("layout.toml", limits.TYPED_BYTES, read_layout_file),
        ("gaps.txt", limits.TYPED_BYTES, lambda path: read_gaps(path, ["sin"])),
        ("manifest.json", limits.DESCRIPTION_BYTES, open_checkpoint),
        ("model.safetensors.index.json", limits.DESCRIPTION_BYTES, open_checkpoint),
        ("model.json", limits.DESCRIPTION_BYTES, lambda path: paddle.jit.load(path.with_suffix(""))),
    ],
)
def test_the_size_of_a_file(tmp_path, name, most, read):
    (path := tmp_path / name).touch()
    os.truncate(path, most + 1)  # which takes no room on the disk
    with pytest.raises(ValueError, match=f"{name}.* {most + 1} bytes, and the limit for its kind is {most}"):
        read(path)
    path.unlink()


def test_the_size_of_a_safetensors_header(tmp_path):
    (path := tmp_path / "a.safetensors").write_bytes((limits.HEADER_BYTES + 1).to_bytes(8, "little"))
    os.truncate(path, limits.HEADER_BYTES + 9)
    with pytest.raises(ValueError, match="its header: it takes 100000001 bytes"):
        open_checkpoint(path)
    with pytest.raises(ValueError, match="its header: it takes 100000001 bytes"):
        paddle.load(path, safetensors=True)


@pytest.mark.parametrize("bomb", mutations.BOMBS)
def test_a_small_pickle_that_stands_for_too_much(bomb):
    with pytest.raises(ValueError, match=r"times its size|nested more than|cut short, damaged"):
        paddle.load(io.BytesIO(mutations.BOMBS[bomb] + b"."))


def test_tied_weights_are_within_the_limit_on_growth():
    weight = np.zeros(1 << 20, "uint8")
    assert len(paddle.load(io.BytesIO(pickle.dumps([weight] * 1000)))) == 1000
    with pytest.raises(ValueError, match="over 1000 times its size"):
        paddle.load(io.BytesIO(pickle.dumps([weight] * 1100)))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../hub/x", "outside its folder"),
        ("a" * 5000, "is missing"),
        ("model.safetensors.index.json/x", "is missing"),
    ],
    ids=["outside", "too long", "under a file"],
)
def test_the_files_that_an_index_names(tmp_path, name, cause):
    shutil.copytree(KEPT / "hub", tmp_path / "hub")
    (tmp_path / "hub/model.safetensors.index.json").write_text(json.dumps({"weight_map": {"x": name}}))
    with pytest.raises(ValueError, match=cause):
        open_checkpoint(tmp_path / "hub")


def tensor(key, shape, start, stop):
    return f'"{key}": {{"dtype": "U8", "shape": {shape}, "data_offsets": [{start}, {stop}]}}'


def test_what_the_safetensors_format_allows(tmp_path):
    """Padding, any order, tensors without axes or elements, and text as metadata."""
    items = [
        tensor("b", [], 2, 3),
        tensor("é", [0, 5], 2, 2),
        '"__metadata__": {"a": "b"}',
        tensor("a", [2], 0, 2),
    ]
    path = safetensors_of(tmp_path / "a.safetensors", f"{{{', '.join(items)}}}   ", b"\1\2\3")
    for found in dist.load_merged_state_dict(path), safetensors.numpy.load_file(path):
        assert {key: x.tolist() for key, x in found.items()} == {"a": [1, 2], "b": 3, "é": []}


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([tensor("a", [1], 0, 1), tensor("b", [1], 2, 3)], "damaged at 'b'"),
        ([tensor("a", [2], 0, 2), tensor("b", [2], 1, 3)], "damaged at 'b'"),
        ([tensor("a", [2], 0, 3)], "damaged at 'a'"),
        ([tensor("a", [2], 0, 2)], "1 bytes follow"),
        ([tensor("a", [3], 0, 3), tensor("a", [1, 3], 0, 3)], "the key 'a' twice"),
    ],
)
def test_what_the_safetensors_format_forbids(tmp_path, items, cause):
    with pytest.raises(ValueError, match=cause):
        open_checkpoint(safetensors_of(tmp_path / "a.safetensors", f"{{{', '.join(items)}}}", b"\1\2\3"))
