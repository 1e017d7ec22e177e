"""Operators under their legacy names, as Paddle-style tests call them."""

import numpy as np
import pytest
from scipy import stats

from oarlock import devices, paddle
from oarlock.conformance.harness import _calls, op_test
from oarlock.conformance.harness._calls import named, sequence_lengths
from oarlock.ops import legacy
from oarlock.paddle._opset import interpreter, schema

from .legacy_cases import CASES, COMMON, INT32, one


def flat(slots):
    return {name: x for arrays in named(slots).values() for name, x in arrays.items()}


def assert_gives(case, found):
    for name, wanted in flat(case.outputs).items():
        assert found[name].shape == wanted.shape, f"{case.kind}'s {name}"
        tolerance = 1e-3 if found[name].dtype == np.float16 else 2e-5
        np.testing.assert_allclose(found[name], wanted, tolerance, tolerance, err_msg=f"{case.kind}'s {name}")


@pytest.mark.parametrize(
    ("case", "place"),
    [pytest.param(case, paddle.CPUPlace(), id=f"cpu-{case.kind}") for case in CASES]
    + [pytest.param(case, paddle.XPUPlace(0), id=f"xpu-{case.kind}") for case in COMMON],
)
@pytest.mark.filterwarnings("ignore:xpu has no")
def test_an_operator_gives_what_numpy_does(case, place, monkeypatch):
    monkeypatch.setenv("XPU_PADDLE_FC_FLOAT", "1")
    test = op_test.OpTest()
    test.op_type, test.inputs, test.outputs, test.attrs = case[:4]
    for _, found in test._runs(place):
        assert_gives(case, found)


def test_the_real_paddle_gives_the_same(real_paddle):
    cases = [case for case in CASES if not case.gone]
    jobs = [(x.kind, named(x.inputs), named(x.outputs), x.attrs, sequence_lengths(x.inputs)) for x in cases]
    for case, found in zip(cases, real_paddle("run_legacy", jobs), strict=True):
        assert_gives(case, found)


def drawn(kind, inputs=None, outputs=("Out",), how=_calls.TestCall.eager, **attrs):
    found = how(_calls.TestCall.of(kind, inputs or {}, attrs, dict.fromkeys(outputs, 0)), devices.find("cpu"))
    return found["Out"] if len(outputs) == 1 else [found[name] for name in outputs]


@pytest.mark.parametrize("how", [_calls.TestCall.eager, _calls.TestCall.as_program])
@pytest.mark.parametrize(
    ("kind", "attrs"),
    [
        ("uniform_random", {"shape": [50]}),
        ("gaussian_random", {"shape": [50]}),
        ("truncated_gaussian_random", {"shape": [50]}),
        ("randint", {"shape": [50], "low": 0, "high": 9}),
        ("randperm", {"n": 50}),
    ],
)
def test_a_seed_repeats_a_draw_and_no_seed_does_not(kind, attrs, how):
    first, again, other, *unseeded = (drawn(kind, how=how, seed=n, **attrs).tolist() for n in (7, 7, 8, 0, 0))
    assert first == again != other and unseeded[0] != unseeded[1]


def test_draws_have_their_distributions():
    paddle.seed(0)
    for kind, attrs, law in [
        ("uniform_random", {}, stats.uniform(-1, 2)),
        ("gaussian_random", {"mean": 1.0, "std": 2.0}, stats.norm(1, 2)),
        ("truncated_gaussian_random", {"mean": 1.0, "std": 2.0, "b": 3.0}, stats.truncnorm(-1.5, 1, 1, 2)),
    ]:
        assert stats.kstest(drawn(kind, shape=[4000], **attrs), law.cdf).statistic < 0.03
    twos = np.full((4000, 2), 2, "float32")
    assert drawn("exponential", {"X": twos}, **{"lambda": 4.0}).mean() == pytest.approx(0.25, 0.05)
    assert drawn("poisson", {"X": twos}).var() == pytest.approx(2, 0.1)
    assert drawn("dirichlet", {"Alpha": twos}).var() == pytest.approx(0.05, 0.1)
    order = drawn("randperm", n=50, dtype=INT32)
    assert order.dtype == np.int32 and order.tolist() != sorted(order) == list(range(50))
    shares = np.array([0.2, 0, 0.8], "float32")
    np.testing.assert_allclose(drawn("bernoulli", {"X": np.tile(shares, (4000, 1))}).mean(0), shares, 0.1)
    chosen = drawn("multinomial", {"X": shares}, num_samples=4000, replacement=True)
    np.testing.assert_allclose(np.bincount(chosen) / 4000, shares, 0.1)


@pytest.mark.parametrize("how", [_calls.TestCall.eager, _calls.TestCall.as_program])
def test_dropouts_mask_is_the_one_that_it_applied(how):
    def dropped(inputs=None, **attrs):
        out, mask = drawn("dropout", {"X": x} | (inputs or {}), ("Out", "Mask"), how, **attrs)
        np.testing.assert_array_equal(out, x * mask)
        assert mask.dtype == np.uint8 and 0.4 < mask.mean() < 0.6
        return mask.tolist()

    paddle.seed(0)
    x = np.arange(1000, dtype="float32")
    assert dropped(seed=3) != dropped(seed=3)
    assert dropped(seed=3, fix_seed=True) == dropped({"Seed": one(3, "int32")}) != dropped(fix_seed=True)


def test_a_shuffled_batch_says_where_each_row_went():
    x, outputs = np.arange(40.0).reshape(2, 10, 2), ("Out", "ShuffleIdx", "SeedOut")
    y, places, following = drawn("shuffle_batch", {"X": x, "Seed": one(5, "int64")}, outputs)
    np.testing.assert_array_equal(y.reshape(20, 2)[places], x.reshape(20, 2))
    assert (y != x).any() and (y == drawn("shuffle_batch", {"X": x}, startup_seed=5)).all()
    assert (y != drawn("shuffle_batch", {"X": x, "Seed": following})).any()


def test_a_result_that_nothing_reads_is_not_computed():
    x = np.ones((2, 3), "float32")
    operation = _calls.TestCall.of(
        "layer_norm", {"X": x}, {}, dict.fromkeys(["Y", "Mean", "Variance"], 0)
    ).operation
    interpreter.run_operation(operation, values := {"X": paddle.to_tensor(x)}, False, read={">Y", ">Mean"})
    assert values.keys() == {"X", ">Y", ">Mean"}


def test_one_hot_has_the_dtype_that_it_is_asked_for():
    assert drawn("one_hot_v2", {"X": np.array([1])}, depth=2, dtype=INT32).dtype == np.int32


def test_an_attribute_that_oarlock_lacks_is_refused():
    with pytest.raises(NotImplementedError, match="layout 3"):
        drawn("transfer_layout", {"X": np.ones((1, 1, 1, 1))}, dst_layout=3)
    with pytest.raises(ValueError, match="activation"):
        drawn("fused_gemm_epilogue", dict.fromkeys(["X", "Y", "Bias"], one(1)), activation="swish")


def test_the_table_declares_each_operator_once_and_has_a_function_for_it():
    names = [row.name for row in legacy.table()]
    assert len(set(names)) == len(names)
    for row in legacy.table():
        function = schema.serving(row.function)
        assert row.renamed.keys() <= function.parameters.keys(), row.name
    assert [name for name in schema.CURRENT if "(" in name] == []


def test_the_functions_of_recommendation_models():
    layers, x = paddle.incubate.layers.nn, paddle.arange(24.0).reshape([8, 3])
    assert layers.partial_concat([x, -x], 1, 1)[1].tolist() == [4, -4]
    assert layers.partial_sum([x, x], 1)[1].tolist() == [8, 10]
    shuffled = layers.shuffle_batch(x, 3).tolist()
    assert shuffled != sorted(shuffled) == x.tolist()
    assert shuffled == layers.shuffle_batch(x, paddle.to_tensor([3])).tolist()
