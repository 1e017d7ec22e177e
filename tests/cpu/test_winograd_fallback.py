"""Whatever the values, a convolution wide enough for Winograd gives the direct sum, to its rounding."""

import functools
import zlib

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices import InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.devices.reference import Interpreter
from oarlock.graph import SizeScope, TensorType, build
from oarlock.graph.dtypes import float32, float64
from oarlock.ops import convolution

IMAGE, FILTERS, RESULT = (2, 48, 19, 22), (56, 48, 3, 3), (2, 56, 19, 21)
ATTRS = {"groups": 1, "strides": (1, 1), "dilations": (1, 1), "paddings": ((1, 1), (0, 1))}


def all_three(x, weight, y):
    return [
        convolution.conv2d(x, weight, **ATTRS),
        convolution.conv2d_transpose(y, weight, shape=IMAGE, **ATTRS),
        convolution.conv2d_filter(x, y, filters=FILTERS, **ATTRS),
    ]


def graph_in(dtype):
    return build(all_three, [TensorType(dtype, shape) for shape in (IMAGE, FILTERS, RESULT)])


@functools.cache
def compiled(isa):
    device = Cpu(isa=isa)
    program = device.compile(graph_in(float32), (InputInfo(),) * 3, SizeScope())
    assert program.listing().count("direct sums for") == 3
    executable = program.bind(())
    return lambda arrays: [device.read(y) for y in executable([device.write(x) for x in arrays], [])]


def exactly(arrays):
    return Interpreter(graph_in(float64))(*(x.astype("float64") for x in arrays))


def ordinary():
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype("float32") for shape in (IMAGE, FILTERS, RESULT)]


@pytest.fixture
def run(request):
    """The test's name picks one of the instruction sets."""
    available = target.available()
    return compiled(available[zlib.crc32(request.node.name.encode()) % len(available)])


def assert_within_rounding(run, arrays, part=...):
    """The error is measured against each result's own terms, so a result that has none must be zero."""
    for results in zip(run(arrays), exactly(arrays), exactly([abs(x) for x in arrays])):
        found, wanted, terms = (x[part] for x in results)
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(found[~finite], wanted[~finite])
        assert (abs(found[finite] - wanted[finite]) <= 2e-5 * terms[finite]).all()


@pytest.mark.parametrize("unit", [1, 2**-20])
@pytest.mark.parametrize("bounds", [(1, 2), (1, 6), (-3, 4), (-100, 100)])
def test_whole_numbers_are_exact(run, bounds, unit):
    random = np.random.default_rng(1)
    x, y = (random.integers(2, size=shape).astype("float32") for shape in (IMAGE, RESULT))
    arrays = [x, (random.integers(*bounds, FILTERS) * unit).astype("float32"), y]
    for found, wanted in zip(run(arrays), exactly(arrays)):
        np.testing.assert_array_equal(found, wanted)


def test_one_whole_filter_among_ordinary_ones_is_exact(run):
    x, weight, y = ordinary()
    weight[37], weight[:, 5] = np.rint(weight[37] * 3), np.rint(weight[:, 5] * 3)
    arrays = [np.rint(x), weight, np.rint(y)]
    found, wanted = run(arrays), exactly(arrays)
    np.testing.assert_array_equal(found[0][:, 37], wanted[0][:, 37])
    np.testing.assert_array_equal(found[1][:, 5], wanted[1][:, 5])


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e6, 2e37])
@pytest.mark.parametrize(
    ("operand", "place"), [(0, (1, 3, 9, 6)), (0, (0, 0, 0, 0)), (1, (4, 2, 0, 1)), (2, (1, 55, 17, 19))]
)
def test_a_value_reaches_only_the_sums_that_hold_it(run, operand, place, value):
    arrays = ordinary()
    arrays[operand][place] = value
    # At a transposed convolution's border, `cpu` multiplies weights by padding and the reference does not.
    assert_within_rounding(run, arrays, np.s_[..., 1:-1, 2:-2] if operand == 1 else ...)


def test_values_near_the_largest_do_not_overflow_on_the_way(run):
    x, weight, y = ordinary()
    assert_within_rounding(run, [np.sign(x) * np.float32(2e38), weight * 1e-6, y * 1e-6])


def test_windows_of_zeros_give_zero(run):
    x, weight, y = ordinary()
    x[..., 5:, :], y[..., :7, :] = 0, 0
    assert_within_rounding(run, [x, weight, y])


@pytest.mark.parametrize(
    "kept", [np.arange(9).reshape(3, 3) < 4, np.arange(9).reshape(3, 3) != 4, np.eye(56, 48)[..., None, None]]
)
def test_a_weight_of_zero_hides_its_pixel(run, kept):
    x, weight, y = ordinary()
    x[:, :, ::2, ::2] *= 0
    x[:, 0, :7] = y[:, 0, :7] = 0
    lone = np.zeros_like(y)
    lone[0, :, 8, 8] = y[0, :, 8, 8]
    for gradient in (y, lone):
        assert_within_rounding(run, [x, (weight * kept).astype("float32"), gradient])


def test_a_box_filter_gives_equal_windows_equal_results(run):
    x, weight, y = ordinary()
    found = run([np.ones_like(x), np.full_like(weight, 1 / 9), y])[0]
    assert len(np.unique(found[..., 1:-1, :-1])) == 1


@pytest.mark.parametrize("rounded", ["float32", "float16", "bfloat16"])
def test_ordinary_values_stay_with_winograd(run, rounded):
    """A NaN among the operands brings in the direct sums, which round differently."""
    arrays = [paddle.to_tensor(x).astype(rounded).astype("float32").numpy() for x in ordinary()]
    arrays[0] = np.maximum(arrays[0], 0)
    arrays[1][3] = 0
    usual = run(arrays)
    arrays[1][0, 0] = np.nan  # now all is direct
    arrays[0][0, 0, 0, 0] = np.nan
    for by_winograd, direct in zip(usual, run(arrays)):
        known = np.isfinite(direct)
        assert (by_winograd != direct)[known].mean() > 0.5


def test_the_choice_follows_weights_that_change_and_keeps_the_epilogue(always_compile):
    random = np.random.default_rng(2)
    mask = (random.random((1, 64, 24, 24)) < 0.5).astype("float32")
    conv, x = paddle.nn.Conv2D(64, 64, 3, padding=1), paddle.to_tensor(mask)
    conv.bias.set_value(np.full(64, -2, "float32"))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(mask[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2)
    )
    for whole in (False, True, False, True):
        weight = random.normal(size=(64, 64, 3, 3)).astype("float32")
        conv.weight.set_value(weight := np.rint(weight) if whole else weight)
        with paddle.no_grad(), oarlock.observe() as seen:
            found = paddle.nn.functional.relu(conv(x) + x).numpy()
        assert any("points for conv2d" in title for title in seen.kernels)
        wanted = np.maximum(np.einsum("chwij,fcij->fhw", windows, weight.astype("float64")) + mask - 2, 0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=0 if whole else 1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_predictor_keeps_a_nan_in_its_windows_at_any_size(dtype, tmp_path, guarded):
    conv = paddle.nn.Conv2D(48, 40, 3, padding=[3, 1], bias_attr=False).to(dtype=dtype)
    paddle.jit.save(conv, f"{tmp_path}/conv", [paddle.static.InputSpec([None, 48, None, None], dtype)])
    config = paddle.inference.Config(f"{tmp_path}/conv.json", f"{tmp_path}/conv.pdiparams")
    predictor = paddle.inference.create_predictor(config)
    for batch, height, width in ((2, 21, 26), (3, 18, 31), (2, 24, 19)):
        x = np.random.default_rng(3).normal(size=(batch, 48, height, width)).astype(dtype)
        x[-1, 7, -1, -1] = np.nan
        with oarlock.observe() as seen:
            found = predictor.run([paddle.to_tensor(x)])[0].numpy()
        assert any("points for conv2d" in title for title in seen.kernels)
        reached = np.zeros(found.shape, bool)
        reached[-1, :, -4:-1, -2:] = True
        np.testing.assert_array_equal(np.isnan(found), reached)
        assert not found[:, :, [0, -1]].any()


@pytest.mark.parametrize("size", [5, 9])
def test_large_filters_are_cut_into_blocks_with_the_same_checks(size):
    """Zeros fill up the blocks of the first, so they meet pixels outside each window."""
    random, device = np.random.default_rng(0), Cpu()
    x, weight = (random.normal(size=s).astype("float32") for s in [(1, 48, 31, 35), (48, 48, size, size)])
    attrs = ATTRS | {"paddings": ((size // 2,) * 2,) * 2}

    def graph(dtype):
        types = [TensorType(dtype, array.shape) for array in (x, weight)]
        return build(functools.partial(convolution.conv2d, **attrs), types)

    program = device.compile(graph(float32), (InputInfo(), InputInfo(parameter=True)), SizeScope())
    assert "points for conv2d" in program.listing()
    spoilt = x.copy()
    spoilt[0, 3, 9, 6], spoilt[0, 5, 20, 29], spoilt[..., 22:, :14] = np.nan, 1e9, 0
    for arrays, error in (
        ([x, weight], 2e-5),
        ([spoilt, weight], 2e-5),
        ([np.rint(x), np.rint(weight * 3)], 0),
    ):
        found = device.read(program.bind(())([device.write(array) for array in arrays], [])[0])
        exact = Interpreter(graph(float64))
        (wanted,), (terms,) = (
            exact(*(f(array).astype("float64") for array in arrays)) for f in (np.copy, abs)
        )
        np.testing.assert_array_equal(np.isnan(found), np.isnan(wanted))
        assert not (abs(found - wanted) > error * terms).any()
