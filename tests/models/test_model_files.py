"""Legacy models, which are made here message by message, and files that must be refused."""

import json
import struct

import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats import messages, parameter_records
from oarlock.formats.files import FormatError
from oarlock.paddle.static import InputSpec

from ..formats import other_tools


def legacy_model(folder, shape, operations, parameters, single=()):
    """The model goes from `x` to `y`."""
    ends = {"y": ("float32", [-1])}, dict.fromkeys(single, ("float32", [1]))
    other_tools.legacy_model(folder / "old", {"x": ("float32", shape)}, operations, parameters, *ends)
    return folder / "old"


def test_a_legacy_model_follows_its_own_conventions(tmp_path):
    parameters = {"w_10": np.float32([1, 2, 3]), "w_9": np.arange(8, dtype="float32").reshape(4, 2)}
    operations = [
        ("elementwise_add", {"X": "x", "Y": "w_10"}, {"Out": "a"}, {"axis": 1}),
        ("dropout", {"X": "a"}, {"Out": "a", "Mask": "mask"}, {"dropout_prob": 0.25, "is_test": False}),
        ("shape", {"Input": "a"}, {"Out": "sizes"}, {}),
        (
            "slice",
            {"Input": "sizes"},
            {"Out": "n"},
            {"axes": [0], "starts": [0], "ends": [1], "decrease_axis": [0]},
        ),
        ("fill_constant", {}, {"Out": "rest"}, {"shape": [1], "dtype": 2, "value": 0.0, "str_value": "-1"}),
        ("concat", {"X": "n rest"}, {"Out": "target"}, {"axis": 0}),
        ("matmul_v2", {"X": "a", "Y": "w_9"}, {"Out": "b"}, {"trans_x": False, "trans_y": False}),
        ("reshape2", {"X": "b", "Shape": "target"}, {"Out": "c", "XShape": "unused"}, {"shape": [7, 7]}),
        ("split", {"X": "c"}, {"Out": "d e"}, {"num": 2, "sections": [], "axis": 1}),
        (
            "reduce_sum",
            {"X": "e"},
            {"Out": "y"},
            {"dim": [1], "keep_dim": False, "out_dtype": -1, "op_role": 0},
        ),
    ]
    prefix = legacy_model(tmp_path, [-1, 3, 4], operations, parameters, single=["n"])
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))
    for count in 1, 2, 5:
        x = np.random.default_rng(count).random((count, 3, 4), "float32")
        wanted = (
            ((x + parameters["w_10"][:, None]) * 0.75 @ parameters["w_9"]).reshape(count, 6)[:, 3:].sum(1)
        )
        for y in predictor.run([paddle.to_tensor(x)])[0], paddle.jit.load(prefix)(x):
            np.testing.assert_allclose(y.numpy(), wanted, 1e-5)


def test_a_factor_stored_as_float32_gives_the_size_that_was_meant(tmp_path):
    attrs = {"scale": [0.7, 2.3], "interp_method": "nearest"}
    prefix = legacy_model(tmp_path, [-1] * 4, [("nearest_interp_v2", {"X": "x"}, {"Out": "y"}, attrs)], {})
    assert paddle.jit.load(prefix)(paddle.ones([1, 1, 10, 10])).shape == [1, 1, 7, 23]


def test_a_legacy_slice_runs_backwards_through_the_first_element(tmp_path):
    attrs = {"axes": [0], "starts": [2**31 - 1], "ends": [-1], "strides": [-1]}
    prefix = legacy_model(tmp_path, [-1], [("strided_slice", {"Input": "x"}, {"Out": "y"}, attrs)], {})
    assert paddle.jit.load(prefix)(paddle.to_tensor([1.0, 2, 3])).tolist() == [3, 2, 1]


def test_sizes_that_depend_on_the_data_work_in_a_predictor(tmp_path):
    operations = [
        ("relu", {"X": "x"}, {"Out": "a"}, {}),
        ("where_index", {"Condition": "a"}, {"Out": "y"}, {}),
    ]
    legacy_model(tmp_path, [-1], operations, {})
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))
    for x, wanted in ([1.0, -1, 2], [[0], [2]]), ([-1.0, 3, -2], [[1]]):
        assert predictor.run([paddle.to_tensor(x)])[0].tolist() == wanted


@pytest.mark.parametrize("mode", ["LSTM", "GRU", "RNN_TANH"])
def test_a_recurrent_layer_runs_both_ways(mode, tmp_path):
    rng, gates = np.random.default_rng(0), {"LSTM": 4, "GRU": 3, "RNN_TANH": 1}[mode]
    shapes = {
        "a": (gates * 5, 3),
        "b": (gates * 5, 5),
        "c": (gates * 5,),
        "d": (gates * 5,),
        "first": (2, 2, 5),
    }
    p = {name: rng.standard_normal(shape, "float32") for name, shape in shapes.items()}
    slots = {
        "Input": "x",
        "PreState": "first first" if mode == "LSTM" else "first",
        "WeightList": "a b a b c d c d",
    }
    legacy_model(tmp_path, [-1, 2, 3], [("rnn", slots, {"Out": "y"}, {"mode": mode, "is_bidirec": True})], p)
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))

    def sweep(steps, h):
        memory = h
        for step in steps:
            given, own = (
                np.split(step @ p["a"].T + p["c"], gates, 1),
                np.split(h @ p["b"].T + p["d"], gates, 1),
            )
            shut = [1 / (1 + np.exp(-a - b)) for a, b in zip(given, own)]
            if mode == "LSTM":
                memory = shut[1] * memory + shut[0] * np.tanh(given[2] + own[2])
                h = shut[3] * np.tanh(memory)
            elif mode == "GRU":
                h = shut[1] * h + (1 - shut[1]) * np.tanh(given[2] + shut[0] * own[2])
            else:
                h = np.tanh(given[0] + own[0])
            yield h

    for length in 1, 4, 7, 4:
        x = rng.standard_normal((length, 2, 3), "float32")
        wanted = np.concatenate([list(sweep(x, p["first"][0])), list(sweep(x[::-1], p["first"][1]))[::-1]], 2)
        np.testing.assert_allclose(predictor.run([paddle.to_tensor(x)])[0].numpy(), wanted, 1e-3, 1e-4)


def test_all_lacking_operators_are_listed_at_once(tmp_path):
    operations = [(kind, {"X": "x"}, {"Out": "y"}, {}) for kind in ("zeta", "relu", "alpha", "zeta")]
    with pytest.raises(FormatError, match=r"old.pdmodel.* Oarlock does not: alpha, zeta$"):
        paddle.jit.load(legacy_model(tmp_path, [-1], operations, {}))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("reduce_sum", "keep_dim", "false"),
        ("reduce_sum", "reduce_all", "no"),
        ("reduce_sum", "dim", ["0"]),
        ("conv2d", "strides", [1, 2**40]),
        ("conv2d", "data_format", 0),
    ],
)
def test_an_attribute_of_the_wrong_kind_is_refused_at_once(tmp_path, kind, name, value):
    prefix = legacy_model(tmp_path, [-1], [(kind, {"X": "x"}, {"Out": "y"}, {name: value})], {})
    with pytest.raises(FormatError, match=f"{kind} .*old.pdmodel.* attribute {name} cannot be"):
        paddle.jit.load(prefix)


def test_a_name_that_is_not_text_is_refused(tmp_path):
    prefix = legacy_model(tmp_path, [-1], [("relu", {"X": "x"}, {"Out": "y"}, {})], {})
    path = prefix.with_suffix(".pdmodel")
    path.write_bytes(path.read_bytes().replace(b"relu", b"rel\xff"))
    with pytest.raises(FormatError, match=r"old\.pdmodel.* damaged"):
        paddle.jit.load(prefix)


@pytest.fixture
def prefix(tmp_path):
    paddle.jit.save(paddle.nn.Linear(3, 2), tmp_path / "model", [InputSpec([None, 3])])
    return tmp_path / "model"


def record(*shape):
    described = messages.Tensor(dtype=5, shape=shape).SerializeToString()
    return struct.pack("<IQII", 0, 0, 0, len(described)) + described


def without_first_operation(data):
    document = json.loads(data)
    del document["program"]["regions"][0]["blocks"][0]["ops"][0]
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("suffix", "spoil", "cause"),
    [
        (".json", lambda data: data[:-20], "cut short"),
        (".json", lambda data: b"", "cut short"),
        (".json", lambda data: b'{"name": "settings"}', "JSON, but not a Paddle model"),
        (".json", lambda data: b"[" * 100_000, "damaged"),
        (".json", lambda data: b"\x89PNG\r\n\x1a\n", "not JSON"),
        (".json", lambda data: data.replace(b'"version":4', b'"version":5'), "version 5; .* up to 4"),
        (".json", without_first_operation, "which nothing before it makes"),
        (".pdiparams", lambda data: data[:-1], "cut short.* needs 24 more bytes, and 23 are left"),
        (".pdiparams", lambda data: b"", "cut short"),
        (".pdiparams", lambda data: data * 2, "bytes follow the last parameter"),
        (".pdiparams", lambda data: b"\x80\x04" + data, "not a parameter file"),
        (".pdiparams", lambda data: record(2**40, 2**20) + data, "does not match the model"),
        (
            ".pdiparams",
            lambda data: struct.pack("<IQII", 0, 0, 0, 2**32 - 1) + data,
            "needs 4294967295 more bytes",
        ),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(prefix, suffix, spoil, cause):
    path = prefix.with_suffix(suffix)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(FormatError, match=f"model{suffix}.*{cause}"):
        paddle.jit.load(prefix)


@pytest.mark.parametrize("suffix", [".json", ".pdiparams"])
def test_a_missing_file_is_named(prefix, suffix):
    prefix.with_suffix(suffix).unlink()
    with pytest.raises(FileNotFoundError, match=f"model{suffix}"):
        paddle.jit.load(prefix)


def test_every_truncation_of_a_legacy_model_is_refused(tmp_path):
    prefix = legacy_model(tmp_path, [-1], [("relu", {"X": "x"}, {"Out": "y"}, {})], {})
    whole = prefix.with_suffix(".pdmodel").read_bytes()
    for length in range(len(whole)):
        prefix.with_suffix(".pdmodel").write_bytes(whole[:length])
        with pytest.raises(FormatError, match=r"old\.pdmodel"):
            paddle.jit.load(prefix)


def test_a_failed_save_leaves_the_old_model(prefix, monkeypatch):
    before = {path: path.read_bytes() for path in prefix.parent.iterdir()}

    def full_disk(file, arrays):
        raise OSError("no space left")

    monkeypatch.setattr(parameter_records, "write", full_disk)
    with pytest.raises(OSError, match="no space"):
        paddle.jit.save(paddle.nn.Linear(4, 4), prefix, [InputSpec([None, 4])])
    assert {path: path.read_bytes() for path in prefix.parent.iterdir()} == before
