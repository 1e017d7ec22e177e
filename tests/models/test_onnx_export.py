"""`paddle.onnx.export` and `oarlock onnx`, judged by ONNX Runtime."""

import sys

import numpy as np
import onnx
import pytest

from oarlock import paddle
from oarlock.export.onnx import writing
from oarlock.ops.quantization import dequantize, quantize
from oarlock.paddle import nn
from oarlock.paddle._core.call import call
from oarlock.paddle._core.nests import leaves
from oarlock.paddle.onnx._converting import convert
from oarlock.paddle.static import InputSpec
from oarlock.paddle.static.nn import cond
from oarlock.runtime.capture.lists import TensorList

from . import flow_cases, legacy_models
from .data_programs import INPUTS, PROGRAMS, counted, rows_of
from .detection_cases import CASES
from .in_onnx_runtime import FAILURES, Written


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


@pytest.fixture
def exported(tmp_path):
    """Exports for those shapes or specs, and compares the file with eager code on each of the `feeds`."""

    def export(function, specs, *feeds, opset=None):
        specs = [x if isinstance(x, InputSpec) else InputSpec(x) for x in specs]
        paddle.onnx.export(function, tmp_path / "model", specs, opset)
        model = Written(tmp_path / "model.onnx")
        for feed in feeds:
            arrays = feed if isinstance(feed, tuple) else (feed,)
            wanted = map(paddle.to_tensor, leaves(function(*map(paddle.to_tensor, arrays))))
            for found, y in zip(model(*arrays), wanted, strict=True):
                assert (found.dtype, found.shape) == (y.numpy().dtype, tuple(y.shape))
                np.testing.assert_allclose(found, y.numpy(), 1e-4, 1e-4)
        return model

    paddle.seed(0)
    return export


def classifier():
    layers = nn.Conv2D(3, 4, 3, 2, 1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Upsample(None, 2)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 5), nn.Softmax()).eval()


@pytest.mark.parametrize("opset", [None, 9, 11, 21])
def test_each_layer_is_one_node_and_open_sizes_need_no_arithmetic(exported, opset):
    images = floats(1, 3, 8, 9), floats(2, 3, 13, 7)
    model = exported(classifier(), [InputSpec([None, 3, None, None], name="image")], *images, opset=opset)
    assert model.opset == (opset or 17)
    resize, product = (["Upsample"], ["MatMul", "Add"]) if opset == 9 else (["Resize"], ["Gemm"])
    pooling = ["MaxPool", *resize, "GlobalAveragePool", "Squeeze"]
    assert model.kinds == dict.fromkeys(
        ["Conv", "BatchNormalization", "Relu", *pooling, *product, "Softmax"], 1
    )
    (given,), (result,) = model.session.get_inputs(), model.session.get_outputs()
    assert (given.name, given.shape) == ("image", ["image_dim0", 3, "image_dim2", "image_dim3"])
    assert result.shape == ["image_dim0", 5]


def test_a_transformer_takes_any_batch_and_length(exported):
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu").eval()
    model = exported(layer, [[None, None, 8]], floats(1, 1, 8), floats(3, 5, 8), floats(0, 2, 8))
    assert (model.kinds["LayerNormalization"], model.kinds["Softmax"]) == (2, 1)


@pytest.mark.parametrize(("kind", "node"), [(nn.LSTM, "LSTM"), (nn.GRU, "GRU"), (nn.SimpleRNN, "RNN")])
def test_a_recurrent_layer_is_a_node_for_each_direction(exported, kind, node):
    layer = kind(3, 4, direction="bidirect").eval()
    model = exported(layer, [[None, None, 3]], floats(1, 1, 3), floats(2, 5, 3))
    assert (model.kinds[node], model.kinds["Scan"]) == (2, 0)


def test_sequences_with_lengths_are_scanned(exported):
    layer = nn.LSTM(3, 4, direction="bidirect").eval()
    specs, feed = [[None, None, 3], InputSpec([None], "int64")], (floats(2, 5, 3), np.array([5, 2]))
    assert exported(lambda x, n: layer(x, sequence_length=n), specs, feed).kinds["Scan"] == 2


def test_factors_and_terms_go_into_a_convolution_that_nothing_else_reads(exported):
    conv, factors = nn.Conv2D(3, 4, 1, bias_attr=nn.initializer.Normal()), paddle.to_tensor(floats(4, 1, 1))
    specs, image = [[None, 3, 4, 4]], floats(2, 3, 4, 4)
    assert exported(lambda x: factors * conv(x) + 2, specs, image).kinds == {"Conv": 1}
    assert exported(lambda x: (y := conv(x)) * factors + y, specs, image).kinds == {
        "Conv": 1,
        "Mul": 1,
        "Add": 1,
    }
    assert exported(lambda x: conv(x) * factors.flatten(), specs, image).kinds == {"Conv": 1, "Mul": 1}


def test_work_on_constants_is_done_once(exported):
    weight = paddle.to_tensor(floats(4, 3))
    model = exported(
        lambda x: x + (weight.T @ weight).exp().sum(0) * paddle.arange(3.0), [[None, 3]], floats(2, 3)
    )
    assert model.kinds == {"Add": 1} and len(model.model.graph.initializer) == 1


def test_outputs_may_be_inputs_constants_and_each_other(exported):
    exported(lambda x: (x, y := x * 2, y, paddle.ones([2])), [[None]], floats(3))


def test_a_slice_whose_step_is_an_open_size(exported):
    def function(x):
        return x.diagonal(1), paddle.diagonal_scatter(x, -x.diagonal())

    exported(function, [[None, None]], floats(3, 4), floats(4, 1))


def test_the_distinct_rows_of_an_empty_matrix(exported):
    exported(lambda x: x.unique(return_counts=True, axis=0), [[None, None]], floats(3, 0), floats(0, 2))


def test_a_result_loses_an_open_axis_that_turns_out_to_be_1(exported):
    exported(lambda x: x.squeeze(), [[None, 1, 3]], floats(1, 1, 3), floats(2, 1, 3))


def test_a_spectrogram_is_complex_only_inside(exported):
    exported(lambda x: paddle.signal.stft(x, 16, 4).abs(), [[None, None]], floats(2, 40), floats(1, 23))
    with pytest.raises(NotImplementedError, match="a complex result"):
        exported(lambda x: paddle.fft.rfft(x), [[4]])
    with pytest.raises(NotImplementedError, match="a complex input"):
        exported(lambda x: x.abs(), [InputSpec([4], "complex64")])


@pytest.mark.parametrize("name", PROGRAMS)
def test_sizes_branches_and_loops_that_the_data_decides(exported, name):
    exported(PROGRAMS[name], [[None, 3]], *INPUTS)


@pytest.mark.parametrize("name", CASES)
def test_the_operators_of_detectors(exported, name):
    function, specs, feeds = CASES[name]
    model = exported(function, specs, *map(tuple, feeds))
    assert model.kinds["Loop"] == (name in ("adaptive", "matrix", "gaussian"))
    exported(function, [InputSpec(x.shape, x.dtype.name) for x in feeds[1]], tuple(feeds[1]))


@pytest.mark.parametrize("name", flow_cases.CASES)
def test_pythons_own_control_flow(exported, name):
    exported(flow_cases.CASES[name], [[None, 3]], *INPUTS[:4])


def test_a_write_past_the_end_of_a_list(exported):
    def spread(x):
        items = TensorList([x[0]])
        items[(x[:, 0] > 0).sum() + 1] = x[1]
        return items[0], items[-1], items.length_tensor()

    exported(spread, [[None, 3]], INPUTS[0], INPUTS[2])


def test_a_bad_index_or_size_fails_as_it_does_here(exported):
    table = nn.Embedding(4, 2)
    model = exported(table, [InputSpec([None], "int64")], np.array([0, 3]))
    for bad in -1, 4:
        with pytest.raises(FAILURES, match="out of"):
            model(np.array([bad]))
    model = exported(lambda x: x[2], [[None]], floats(3))
    with pytest.raises(FAILURES, match=r"test_onnx_export.py:\d+: index 2 is out of range"):
        model(floats(2))


def test_a_check_in_a_branch_fails_only_if_that_is_taken(exported):
    model = exported(lambda x: cond(x[0] > 0, lambda: x[2], lambda: x[0]), [[None]], -np.ones(1, "float32"))
    with pytest.raises(FAILURES, match="index 2 is out of range"):
        model(np.ones(1, "float32"))


def test_random_numbers_are_the_runtimes_own(exported):
    def draw(x):
        return paddle.rand(x.shape), paddle.rand(x.shape), paddle.randn([9000]), paddle.randint(2, 5, x.shape)

    model, ones = exported(draw, [[None]]), np.ones(9000, "float32")
    first, second, normal, whole = model(ones)
    assert model.opset == 17 and abs(np.corrcoef(first, second)[0, 1]) < 0.1
    assert not np.array_equal(first, model(ones)[0]) and set(whole) == {2, 3, 4}
    np.testing.assert_allclose([first.mean(), normal.mean(), normal.std()], [0.5, 0, 1], atol=0.1)


def test_each_turn_of_a_loop_draws_anew(exported):
    def draws(x):
        return counted(rows_of(x), lambda n, rows: [paddle.concat([rows, paddle.rand([1])])], x[:0])

    assert len(set(exported(draws, [[None]])(floats(6))[0])) == 6


def test_all_that_onnx_lacks_is_listed_and_the_old_file_stays(tmp_path):
    def function(x):
        inverse = cond(x.sum() > 0, lambda: paddle.linalg.inv(x), lambda: x)
        paddle.linalg.qr(x)  # unused
        return paddle.linalg.svd(inverse)[1].lgamma()

    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(NotImplementedError, match=r"cannot express these operators: lgamma, solve, svd$"):
        paddle.onnx.export(function, tmp_path / "model", [InputSpec([3, 3])])
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]


def test_an_opset_is_honoured_or_refused(exported):
    spec, feed = [InputSpec([None], "int32")], np.arange(5, dtype="int32")
    assert exported(lambda x: x & 6, spec, feed).opset == 18
    assert exported(lambda x: x & 6, spec, feed, opset=11).opset == 11
    with pytest.raises(NotImplementedError, match=r"opset 9 cannot .*: cumsum\. Ask for opset 11"):
        exported(lambda x: x.cumsum(0), spec, opset=9)
    for opset in 8, 99, "11":
        with pytest.raises(ValueError, match="from 9 to 21"):
            exported(lambda x: x, spec, opset=opset)


def test_weights_that_one_file_cannot_hold_go_beside_it(exported, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_LARGEST_FILE", 1 << 20)
    exported(nn.Sequential(nn.Linear(3, 601), nn.Linear(601, 500)), [[None, 3]], floats(2, 3))
    sizes = {x.name: x.stat().st_size for x in tmp_path.iterdir()}
    assert sizes.keys() == {"model.onnx", "model.onnx.data"} and sizes["model.onnx"] < 2000


def test_a_folder_is_no_prefix(tmp_path):
    with pytest.raises(ValueError, match="names a folder"):
        paddle.onnx.export(nn.ReLU(), f"{tmp_path}/", [InputSpec([1])])


def test_without_the_library_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "oarlock.export.onnx", raising=False)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        paddle.onnx.export(nn.ReLU(), tmp_path / "model", [InputSpec([1])])


@pytest.mark.parametrize("name", legacy_models.CASES)
def test_a_legacy_model_keeps_its_names_and_answers(name, tmp_path):
    case = legacy_models.CASES[name]
    # Its boxes are clipped to sizes that it takes apart, and this file leaves open how many there are.
    shapes = {key: x.shape for key, x in case.runs[0][0].items()} if name == "two stages" else None
    convert(case.write(tmp_path / "old"), tmp_path / "model.onnx", shapes=shapes)
    model = Written(tmp_path / "model.onnx")
    for inputs, wanted in case.runs:
        for found, y in zip(model.session.run([*wanted], inputs), wanted.values()):
            np.testing.assert_allclose(found, y, 1e-5, strict=True)


def test_a_quantised_product_keeps_its_weights_in_int8(exported):
    weight, scales = paddle.to_tensor(floats(3, 4)), paddle.to_tensor([1.0, 2, 3, 4])

    def rounded(x, scale, to_even):
        whole = call(quantize, x, scale, greatest=127, to_even=to_even)
        return call(dequantize, whole, scale, greatest=127)

    model = exported(
        lambda x: rounded(x, scales[0], True) @ rounded(weight, scales, True), [[None, 3]], floats(5, 3)
    )
    assert model.kinds == {"QuantizeLinear": 1, "DequantizeLinear": 2, "Gemm": 1}
    assert [x.data_type for x in model.model.graph.initializer if x.dims == [3, 4]] == [onnx.TensorProto.INT8]


def test_the_command_converts_a_saved_model(oarlock_command, tmp_path):
    layer, image = classifier(), floats(2, 3, 8, 8)
    paddle.jit.save(layer, tmp_path / "saved/model", [InputSpec([None, 3, None, None], name="image")])
    assert (
        oarlock_command("onnx", "saved", "out/a.onnx", "--opset", 13, "--shape", "image=-1x3x8x8").returncode
        == 0
    )
    model = Written(tmp_path / "out/a.onnx")
    (found,) = model.session.run(["fetch_name_0"], {"image": image})
    np.testing.assert_allclose(found, layer(paddle.to_tensor(image)).numpy(), atol=1e-5)
    assert model.opset == 13 and model.session.get_inputs()[0].shape == ["image_dim0", 3, 8, 8]
    with pytest.raises(ValueError, match="no input 'image' of 2 axes"):
        convert(tmp_path / "saved", tmp_path / "b.onnx", shapes={"image": [1, 3]})
    assert oarlock_command("onnx", "saved", "b.onnx", "--shape", "1x3").returncode == 2
    done = oarlock_command("onnx", "absent", "b.onnx")
    assert done.returncode == 1 and done.stderr.startswith("error: there is no model file")
