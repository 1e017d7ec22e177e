"""The XLA back end: on JAX's default platform, and on a GPU if there is one."""

import multiprocessing

import jax
import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import nn
from oarlock.runtime.tensor.dispatch import value_of

pytestmark = pytest.mark.usefixtures("card")


def memory_of(x):
    return value_of(x).computed().memory


@pytest.fixture
def training():
    layer = nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 8))
    optimizer = paddle.optimizer.AdamW(parameters=layer.parameters())

    def step(label=1):
        nn.functional.cross_entropy(layer(paddle.ones([4, 8])), paddle.to_tensor([label] * 4)).backward()
        try:
            optimizer.step()
        finally:
            optimizer.clear_grad(False)

    return layer, optimizer, step


def test_a_training_step_is_one_cached_graph_that_updates_weights_in_place(training):
    layer, _, step = training
    step(), step()
    old = memory_of(layer[0].weight)
    with oarlock.observe() as seen:
        step()
    assert not seen.compilations and [time.calls for time in seen.kernels.values()] == [1]
    assert isinstance(old, jax.Array) and old.is_deleted()


def test_a_weight_that_another_tensor_holds_is_not_donated(training):
    layer, _, step = training
    step(), step()
    kept, array = layer[0].weight.detach().clone(), layer[0].weight.numpy()
    step()
    np.testing.assert_array_equal(kept.numpy(), array)
    assert not np.array_equal(layer[0].weight.numpy(), array)


def test_a_failed_step_leaves_the_donated_weights_and_state_whole(training):
    layer, optimizer, step = training

    def everything():
        return [x.tolist() for x in (*layer.parameters(), *optimizer.state_dict().values())]

    step(), step()
    before = everything()
    with pytest.raises(IndexError, match="index 9"):
        step(9)
    assert everything() == before
    step()
    assert everything() != before


def test_wide_types_and_full_precision_hold_whatever_the_settings_of_jax():
    x = np.random.default_rng(0).uniform(-1, 1, (64, 256)).astype("float32")
    with jax.default_matmul_precision("bfloat16"), jax.numpy_rank_promotion("raise"), jax.debug_nans(True):
        assert (paddle.to_tensor([2**40]) + 1).item() == 2**40 + 1
        assert (paddle.to_tensor([1.0], "float64") + 1e-12).item() == 1 + 1e-12
        assert (paddle.zeros([2, 2]) / paddle.zeros([2])).isnan().all()
        product = paddle.matmul(paddle.to_tensor(x), paddle.to_tensor(x), transpose_y=True).numpy()
    assert np.abs(product - x.astype("float64") @ x.T).max() < 1e-4
    assert not jax.config.jax_enable_x64 and jax.numpy.ones(1).dtype == np.float32


def test_no_rounding_is_skipped_and_no_division_is_approximated():
    assert paddle.to_tensor([1.0001]).half().float().item() == 1
    x = paddle.arange(1.0, 200.0)
    assert (x.expand([2, 199]).clone() / x == 1).all()


def test_an_array_is_copied_in():
    array = np.zeros(4096, "float32")
    x = paddle.to_tensor(array)
    array[:] = 1
    assert x.sum().item() == 0


def test_an_impossible_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        paddle.ones([2**42]).numpy()
    assert paddle.ones([2]).sum().item() == 2


def _refused(use, x, answers):
    try:
        use(x).numpy()
    except RuntimeError as error:
        answers.put(str(error))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
@pytest.mark.parametrize("use", [paddle.exp, lambda x: x])
def test_a_forked_process_gets_an_error_and_does_not_hang(use):
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    context.Process(target=_refused, args=(use, paddle.ones([2]), answers), daemon=True).start()
    assert "forked process" in answers.get(timeout=60)
