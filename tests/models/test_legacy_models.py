"""Whole legacy models: branches, loops, lists, quantisation, and the detectors and folders of Paddle 1."""

import io
import pickle
import struct

import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats import messages, parameter_records
from oarlock.formats.files import FormatError
from oarlock.paddle._opset import loaded

from ..formats.other_tools import Body, legacy_graph, legacy_model
from .legacy_models import CASES, counting_to, op, when


def assert_gives(case, found, wanted, title=""):
    assert not isinstance(found, str), f"{title}: {found}"
    for y, (name, array) in zip(found, wanted.items(), strict=True):
        assert (y.dtype, y.shape) == (array.dtype, array.shape), f"{title}: {name}"
        np.testing.assert_allclose(y, array, 0 if case.exact else 1e-5, err_msg=f"{title}: {name}")


@pytest.mark.parametrize("name", CASES)
def test_a_model_gives_what_numpy_does(name, tmp_path, always_compile):
    case = CASES[name]
    layer = paddle.jit.load(case.write(tmp_path / "old"))
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))
    for inputs, wanted in case.runs:
        given = [paddle.to_tensor(x) for x in inputs.values()]
        for found in predictor.run(given), paddle.utils.flatten(layer.train()(*given)):
            assert_gives(case, [y.numpy() for y in found], wanted)
    assert predictor._function.traceable


def test_the_real_paddle_gives_the_same(real_paddle, tmp_path):
    runs = [(name, case, *run) for name, case in CASES.items() for run in case.runs]
    jobs = [(str(case.write(tmp_path / name)), [*inputs.values()]) for name, case, inputs, _ in runs]
    for (name, case, _, wanted), found in zip(runs, real_paddle("run", jobs), strict=True):
        assert_gives(case, found, wanted, name)


FLOATS = "float32", [-1, 2]
WEIGHTS = {"fc/w": np.float32([[1, 2], [3, 4]]), "b": np.float32([5, 6])}


def old_folder(folder, combined=None, weights=WEIGHTS):
    first, second = weights
    operations = [op("mul", "a", X="x", Y=first), op("elementwise_add", "y", X="a", Y=second)]
    (folder / "fc").mkdir(parents=True)
    (folder / "__model__").write_bytes(legacy_graph({"x": FLOATS}, operations, weights, {"y": FLOATS}))
    for name, arrays in [(combined, WEIGHTS)] if combined else [(k, {k: x}) for k, x in WEIGHTS.items()]:
        with open(folder / name, "wb") as file:
            parameter_records.write(file, arrays)
    return folder


@pytest.mark.parametrize("combined", [None, "__params__", "weights"])
def test_a_folder_of_paddle_1_opens_in_every_way(combined, tmp_path):
    folder, x, wanted = old_folder(tmp_path, combined), np.float32([[1, 1]]), [[9, 12]]
    named = {"model_filename": "__model__", "params_filename": combined}
    files = (folder / "__model__", folder / combined) if combined == "weights" else (folder,)
    predictor = paddle.inference.create_predictor(paddle.inference.Config(*files))
    assert predictor.run([paddle.to_tensor(x)])[0].tolist() == wanted
    for names in [named] if combined == "weights" else [named, {}]:
        assert paddle.jit.load(folder, **names)(x).tolist() == wanted
        stored = paddle.load(folder, **names)
        assert {k: y.tolist() for k, y in stored.items()} == {k: y.tolist() for k, y in WEIGHTS.items()}
        with paddle.static.scope_guard(paddle.static.Scope()):
            executor = paddle.static.Executor()
            program, feeds, fetches = paddle.static.load_inference_model(folder, executor, **names)
            assert executor.run(program, {feeds[0]: x}, fetches)[0].tolist() == wanted


def test_a_models_parameters_load_under_their_keys_in_the_layer(tmp_path):
    legacy_model(tmp_path / "old", {"x": FLOATS}, [op("abs", "y", X="x")], WEIGHTS, {"y": FLOATS})
    (tmp_path / "old.pdiparams.info").write_bytes(pickle.dumps({"b": {"structured_name": "head.bias"}}, 2))
    assert {key: x.name for key, x in paddle.load(tmp_path / "old").items()} == {
        "head.bias": "b",
        "fc/w": "fc/w",
    }


def test_parameters_open_without_their_model(tmp_path):
    with pytest.raises(FormatError, match="it is a model's graph"):
        paddle.load(old_folder(tmp_path) / "__model__")
    (tmp_path / "__model__").rename(tmp_path / "notes")
    assert paddle.load(tmp_path / "b").tolist() == [5, 6]
    assert {k: x.tolist() for k, x in paddle.static.load_program_state(tmp_path).items()} == {"b": [5, 6]}
    record = (tmp_path / "b").read_bytes()
    ragged = struct.pack("<IQQ3Q", 0, 1, 24, 0, 1, 2) + record[12:]
    assert paddle.load(io.BytesIO(ragged), return_numpy=True).tolist() == [5, 6]
    for data, cause in (
        (record * 2, "several tensors"),
        (record[:-1], "cut short"),
        (bytes(99), "no valid header"),
    ):
        with pytest.raises(FormatError, match=cause):
            paddle.load(io.BytesIO(data))


@pytest.mark.parametrize("name", ["../b", "fc/../../b", "{}/b"])
def test_a_parameters_name_cannot_lead_out_of_the_folder(name, tmp_path):
    old_folder(tmp_path)
    folder = old_folder(
        tmp_path / "inner", None, {"fc/w": WEIGHTS["fc/w"], name.format(tmp_path): WEIGHTS["b"]}
    )
    for load in paddle.jit.load, paddle.load:
        with pytest.raises(FormatError, match="outside the folder"):
            load(folder)


def test_a_parameters_missing_or_wrong_file_is_named(tmp_path):
    (old_folder(tmp_path) / "fc/w").replace(tmp_path / "b")
    with pytest.raises(FileNotFoundError, match="fc/w"):
        paddle.jit.load(tmp_path)
    (tmp_path / "fc/w").write_bytes((tmp_path / "b").read_bytes())
    with pytest.raises(FormatError, match=r"b is float32\[2, 2\] here and float32\[2\] there"):
        paddle.jit.load(tmp_path)


def test_all_that_a_model_lacks_is_listed_and_it_is_not_called_damaged(tmp_path):
    step = Body([op("lstm_unit", "memory", Input="made by the operator")])
    inner = when("x", "x", "y", op("sequence_pool", "y", X="x"), op("recurrent", "y", {"sub_block": step}))
    operations = [op("faster_tokenizer", "n", Text="text"), *counting_to("n", "x", "y", inner)]
    legacy_model(tmp_path / "old", {"x": FLOATS, "text": 26}, operations, {}, {"y": FLOATS})
    wanted = "text in 'text'; .* does not: faster_tokenizer, lstm_unit, recurrent, sequence_pool$"
    with pytest.raises(FormatError, match=wanted):
        paddle.jit.load(tmp_path / "old")


@pytest.mark.parametrize("number", [0, 2, -1])
def test_a_block_that_is_missing_or_holds_itself_is_refused(number, tmp_path):
    path = CASES["loop"].write(tmp_path / "old").with_suffix(".pdmodel")
    program = messages.Program.FromString(path.read_bytes())
    next(x for x in program.blocks[0].operations if x.kind == "while").attributes[0].block = number
    path.write_bytes(program.SerializeToString())
    with pytest.raises(FormatError, match=f"block {number} is missing, or is used twice"):
        paddle.jit.load(tmp_path / "old")


@pytest.mark.parametrize("data", [False, True], ids=["traced", "untraced"])
def test_a_failed_assertion_raises(data, tmp_path, predict):
    operations = [op("is_empty", "none", X="x"), op("logical_not", "some", X="none")]
    operations += [
        op("assert", {}, Cond="some"),
        op("where_index" if data else "abs", "y", X="x", Condition="x"),
    ]
    legacy_model(tmp_path / "old", {"x": FLOATS}, operations, {}, {"y": FLOATS})
    assert predict(tmp_path / "old", np.float32([[0, 1]]))[0].tolist() == [[0, 1]]
    with pytest.raises(ValueError, match="assertion"):
        predict(tmp_path / "old", np.zeros((0, 2), "float32"))


def test_a_value_is_let_go_after_its_last_use(tmp_path, predict, monkeypatch):
    operations = [op("where_index", "v0", Condition="x")]
    operations += [op("abs", f"v{n + 1}", X=f"v{n}") for n in range(9)]
    legacy_model(tmp_path / "old", {"x": FLOATS}, operations, {}, {"v9": FLOATS})
    held, run = [], loaded.run_operation
    monkeypatch.setattr(loaded, "run_operation", lambda *given: (held.append(len(given[1])), run(*given)))
    assert predict(tmp_path / "old", np.float32([[0, 1]]))[0].tolist() == [[0, 1]]
    assert len(held) >= 10 and max(held) == 1


def test_a_quantised_model_passes_gradients_straight_through(tmp_path):
    rounding = op("fake_quantize_dequantize_abs_max", {"Out": "y", "OutScale": "s"}, {"bit_length": 2}, X="x")
    legacy_model(tmp_path / "old", {"x": FLOATS}, [rounding], {}, {"y": FLOATS})
    x = paddle.to_tensor([[0.25, 2]], stop_gradient=False)
    (y := paddle.jit.load(tmp_path / "old")(x)).sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[0, 2]], [[1, 1]])


def test_a_file_without_qmax_goes_by_its_bits_and_float8_is_refused(tmp_path, predict):
    def quantized(**attrs):
        operation = op("quantize_linear", {"Y": "y"}, attrs | {"quant_axis": -1}, X="x", Scale="s")
        legacy_model(tmp_path / "old", {"x": FLOATS}, [operation], {"s": np.float32([1])}, {"y": FLOATS})
        return predict(tmp_path / "old", np.float32([[1, -3]]))[0].tolist()

    assert quantized(bit_length=4) == [[7, -8]]
    for attrs, cause in ({"qmax": 448}, "8-bit floats"), ({"round_type": 2}, "round_type 2"):
        with pytest.raises(ValueError, match=cause):
            quantized(**attrs)


def test_an_output_says_which_rows_belong_to_each_image(tmp_path):
    case = CASES["two stages"]
    case.write(tmp_path / "old")
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))
    predictor.run([paddle.to_tensor(x) for x in case.runs[0][0].values()])
    found = {name: predictor.get_output_handle(name).lod() for name in ("rois", "found")}
    assert found == {"rois": [[0, 2, 5]], "found": [[0, 0, 3]]}
    assert predictor.get_input_handle("info").lod() == []


def test_a_model_that_no_graph_can_hold_runs_as_eager_code(tmp_path):
    operations = [
        op("logical_not", "many", X="few"),
        when("few", "x", "a", op("reduce_sum", "a", {"dim": [0]}, X="x")),
        when("many", "x", "b", op("relu", "b", X="x")),
        op("cast", "mask", {"in_dtype": 0, "out_dtype": 2}, X="many"),
        op("select_input", "y", X="a b", Mask="mask"),
    ]
    inputs, others = {"x": FLOATS, "few": ("bool", [1])}, {"many": ("bool", [1]), "mask": ("int32", [1])}
    legacy_model(tmp_path / "old", inputs, operations, {}, {"y": FLOATS}, others)
    predictor = paddle.inference.create_predictor(paddle.inference.Config(tmp_path))
    x = paddle.to_tensor([[1.0, -2], [3, 4]])
    found = [predictor.run([x, paddle.to_tensor([few])])[0].tolist() for few in (True, False)]
    assert found == [[4, 2], [[1, 0], [3, 4]]] and not predictor._function.traceable
