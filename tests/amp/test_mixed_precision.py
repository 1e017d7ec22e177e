"""Mixed precision has no effect on most processors, so these run on `reference`."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import amp, nn
from oarlock.paddle.nn import functional as F

HALF, SINGLE = paddle.float16, paddle.float32


@pytest.fixture(autouse=True)
def on_reference():
    paddle.seed(0)
    with paddle.device_guard("reference"):
        yield


def network():
    return nn.Sequential(
        nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Dropout(0.1), nn.Flatten(),
        nn.Linear(16, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3),
    )  # fmt: skip


CALLS = {
    "product": lambda single, half: single @ single,
    "linear": lambda single, half: F.linear(single, single, single[0]),
    "softmax": lambda single, half: F.softmax(half),
    "sum": lambda single, half: half.sum(),
    "relu": lambda single, half: F.relu(half) * 2,
    "mixed": lambda single, half: paddle.concat([single, half]),
    "stacked": lambda single, half: paddle.stack([single, half]),
    "in place": lambda single, half: half.exp_(),
}


@pytest.mark.parametrize(
    ("settings", "halved"),
    [
        ({}, {"product", "linear", "relu", "in place"}),
        ({"level": "OD"}, {"product", "linear", "in place"}),
        ({"level": "O2"}, CALLS.keys() - {"mixed", "stacked"}),
        ({"level": "O2", "use_promote": False}, CALLS.keys()),
        (
            {"custom_white_list": ["softmax"], "custom_black_list": ["matmul_v2"]},
            {"softmax", "relu", "in place"},
        ),
    ],
)
def test_each_call_runs_in_the_precision_that_suits_it(settings, halved):
    with amp.auto_cast(**settings):
        found = {name: f(paddle.rand([2, 2]), paddle.rand([2, 2], HALF)).dtype for name, f in CALLS.items()}
    assert found == {name: HALF if name in halved else SINGLE for name in CALLS}


def test_blocks_nest_and_leave_float64_alone():
    x = paddle.rand([2, 2])
    with amp.auto_cast(dtype="bfloat16"):
        assert (paddle.is_autocast_enabled(), paddle.get_autocast_dtype()) == (True, "bfloat16")
        with amp.auto_cast(False):
            assert (x @ x).dtype == SINGLE
        assert (x @ x).dtype == paddle.bfloat16
        assert (x.double() @ x.double()).dtype == paddle.float64
    assert not paddle.is_autocast_enabled()


def test_the_cpu_warns_and_stays_in_float32():
    with paddle.device_guard("cpu"), pytest.warns(UserWarning, match="no effect"):
        model, scaler = amp.decorate(nn.Linear(2, 2), level="O2"), amp.GradScaler()
        with amp.auto_cast():
            loss = model(paddle.ones([1, 2])).sum()
        assert loss.dtype == model.weight.dtype == SINGLE
        assert scaler.scale(loss) is loss


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("level", "master_grad"), [("O1", False), ("O2", False), ("O2", True)])
def test_training_follows_float32(level, master_grad, dtype):
    def losses(enable):
        paddle.seed(1)
        model, x, labels = network(), paddle.randn([8, 2, 6, 6]), paddle.randint(0, 3, [8])
        clip = nn.ClipGradByGlobalNorm(1.0)
        optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters(), grad_clip=clip)
        scaler = amp.GradScaler(enable, init_loss_scaling=128)
        if enable:
            amp.decorate(model, optimizer, level, dtype, master_grad=master_grad)
        for _ in range(6):
            with amp.auto_cast(enable, level=level, dtype=dtype):
                loss = F.cross_entropy(model(x), labels)
                scaler.scale(loss).backward()
                scaler.step(optimizer)
            scaler.update()
            assert (model[0].weight.grad.dtype == SINGLE) == (master_grad or level == "O1" or not enable)
            optimizer.clear_grad()
            yield float(loss)

    exact, mixed = list(losses(False)), list(losses(True))
    assert exact[-1] < 0.7 * exact[0]
    assert mixed != exact
    np.testing.assert_allclose(mixed, exact, rtol=0.01 if dtype == "float16" else 0.08)


def test_decorate_spares_norms_and_excluded_layers_and_saves_in_the_asked_dtype():
    model = network()
    amp.decorate(model, level="O2", save_dtype="float32", excluded_layers=[model[9]])
    assert [model[n].weight.dtype for n in (0, 1, 6, 7, 9)] == [HALF, SINGLE, HALF, SINGLE, SINGLE]
    assert {x.dtype for x in model.state_dict().values()} == {SINGLE}


def test_an_overflow_skips_the_step_and_lowers_the_scale_which_later_grows():
    weight = paddle.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1))
    optimizer = paddle.optimizer.SGD(0.25, [weight])
    scaler, history = amp.GradScaler(init_loss_scaling=2.0**17, incr_every_n_steps=2), []
    for _ in range(5):
        loss = weight.astype(HALF).sum()
        scaler.scale(loss).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
        history.append((weight.item(), scaler.state_dict()["scale"].item()))
    assert history == [(1, 2**16), (1, 2**15), (0.75, 2**15), (0.5, 2**16), (0.5, 2**15)]
    resumed = amp.GradScaler()
    resumed.load_state_dict(scaler.state_dict())
    assert resumed.scale(paddle.ones([])).item() == 2**15


def test_unscaling_twice_is_refused():
    layer = nn.Linear(1, 1)
    optimizer, scaler = paddle.optimizer.SGD(0.1, layer.parameters()), amp.GradScaler()
    scaler.scale(layer(paddle.ones([1, 1])).sum()).backward()
    scaler.unscale_(optimizer)
    assert layer.bias.grad.item() == 1
    with pytest.raises(RuntimeError, match="since the last update"):
        scaler.unscale_(optimizer)
