"""`to_static`, `jit.save` and `jit.load`."""

import copy
import json

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F
from oarlock.paddle.static import InputSpec
from oarlock.paddle.static.nn import cond, while_loop


def sample(*shape):
    return paddle.to_tensor(np.random.default_rng(sum(shape)).standard_normal(shape, "float32"))


def written_into(x):
    y = x.clone()
    y[:, 1:3, ::2] = 7
    y[-1] += x[0]
    return y


def counting(x):
    def turn(count, total):
        return count + 1, cond(count % 2 == 0, lambda: total + x[count], lambda: total * 0.5)

    return while_loop(lambda count, _: count < paddle.shape(x)[0], turn, [paddle.zeros([], "int64"), x[0]])[1]


FUNCTIONS = {
    "sizes in arithmetic": lambda x: x.reshape([x.shape[0] * x.shape[1], -1]) / x.shape[2],
    "sizes in fractions": lambda x: x * x.shape[2] ** -0.5 + x.shape[0] / 2 + 0.5 * x.shape[2] ** 2,
    "diagonals": lambda x: x.narrow(2, 1, 3).sum(2, keepdim=True) + x.diagonal(1, 2, 1).sum(),
    "sizes in a tensor": lambda x: paddle.ones(paddle.shape(x)[:2] * 2) + paddle.numel(x).astype("float32"),
    "slices": lambda x: paddle.concat([x[:, :, 1:-1], x[:, :, ::-2], x[:, :, -2:]], 2)[:, -1],
    "ranges": lambda x: paddle.tril(x) + paddle.arange(x.shape[2]).astype("float32"),
    "writes": written_into,
    "reductions": lambda x: x.var(2) + x.logsumexp(2) + x.argmax(2).astype("float32") + x.cumsum(2).max(2),
    "sorting": lambda x: paddle.topk(x, 2)[0] + paddle.sort(x)[..., :2],
    "joining": lambda x: paddle.stack(x.split(2, 1)).tile([1, 1, 1, 2]).roll(1, 3).flip(1),
    "products": lambda x: paddle.einsum("bij,bkj->bik", x, x) + x @ x.mT,
    "padding": lambda x: F.pad(F.pad(x, [1, 2], "reflect"), [-1, 3], value=2.0),
    "pooling": lambda x: F.max_pool1d(x, 3, 2, 1, ceil_mode=True) + F.adaptive_avg_pool1d(x, 1),
    "resizing": lambda x: F.interpolate(
        F.interpolate(x[None], scale_factor=1.5), x.shape[1:], mode="bilinear"
    ),
    "convolution": lambda x: F.conv1d_transpose(
        F.conv1d(x, sample(5, 4, 3), stride=2), sample(5, 2, 4), stride=2
    ),
    "same padding": lambda x: F.conv1d(x, sample(5, 4, 4), stride=3, padding="SAME"),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.mT[:, :, None]] * 3, is_causal=True),
    "losses": lambda x: F.cross_entropy(x, x.argmin(2)) + F.mse_loss(x, x * 2),
    "a loop with a branch": counting,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_export_holds_for_all_sizes(name, tmp_path, predict):
    paddle.jit.save(FUNCTIONS[name], tmp_path / "model", [InputSpec([None, 4, None])])
    for x in sample(1, 4, 5), sample(3, 4, 8), sample(2, 4, 11):
        wanted = FUNCTIONS[name](x).numpy()
        for found in paddle.jit.load(tmp_path / "model")(x).numpy(), *predict(tmp_path / "model", x):
            np.testing.assert_allclose(found, wanted, 1e-4, 1e-5, strict=True)


def network():
    return nn.Sequential(nn.Conv2D(1, 4, 3), nn.BatchNorm2D(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 2))


def test_a_layer_is_saved_in_evaluation_mode_and_left_as_it_was(tmp_path):
    model, x = network(), sample(3, 1, 4, 4)
    model(x * 5)
    model[2].eval()
    paddle.jit.save(model, tmp_path / "model", [InputSpec([None, 1, 4, 4], name="image")])
    assert (model.training, model[1].training, model[2].training) == (True, True, False)
    model.eval()
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "model")(x).numpy(), model(x).numpy(), 1e-5, 1e-6)
    kinds = {
        op["#"]
        for op in json.loads((tmp_path / "model.json").read_text())["program"]["regions"][0]["blocks"][0][
            "ops"
        ]
    }
    assert {"1.conv2d", "1.batch_norm", "1.matmul"} <= kinds


def test_a_loaded_model_trains_like_the_original(tmp_path):
    model = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    paddle.jit.save(model, tmp_path / "model", [InputSpec([None, 3])])
    loaded, x = paddle.jit.load(tmp_path / "model"), sample(6, 3)
    loaded.train()
    for layer in model, loaded:
        optimizer = paddle.optimizer.SGD(0.1, parameters=layer.parameters())
        layer(x).square().mean().backward()
        optimizer.step()
    np.testing.assert_allclose(loaded(x).numpy(), model(x).numpy(), 1e-5, 1e-6)
    assert not np.allclose(paddle.jit.load(tmp_path / "model")(x).numpy(), model(x).numpy(), 1e-3)


class Marked(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)

    @paddle.jit.to_static
    def forward(self, x, more, gain=1.0):
        return {"b": self.linear(x) * gain, "a": more["left"] - more["right"]}


def test_the_last_call_describes_the_inputs(tmp_path):
    model, x, more = Marked(), sample(2, 3), {"right": sample(4), "left": sample(4) + 1}
    with pytest.raises(ValueError, match="give an input_spec"):
        paddle.jit.save(model, tmp_path / "model")
    wanted = model(x.numpy(), more, gain=3.0)
    paddle.jit.save(model, tmp_path / "model")
    a, b = paddle.jit.load(tmp_path / "model")(x, more)
    np.testing.assert_allclose(a.numpy(), 1, 1e-6)
    np.testing.assert_allclose(b.numpy(), wanted["b"].numpy(), 1e-5)


@pytest.mark.parametrize("make", [Marked, lambda: paddle.jit.to_static(Marked())])
def test_a_copy_of_a_marked_layer_uses_its_own_parameters(make):
    model, inputs = make(), (sample(2, 3), {"left": 1, "right": 1})
    model(*inputs)
    twin = copy.deepcopy(model)
    twin(*inputs)["b"].sum().backward()
    assert twin.linear.weight.grad is not None
    assert model.linear.weight.grad is None


def test_to_static_skips_the_side_that_a_condition_does_not_need():
    asked = []
    function = paddle.jit.to_static(lambda x: (x > 0 and asked.append(1)) or x < 0 or asked.append(2))
    assert function(paddle.to_tensor(-1.0)).item() is True
    assert asked == []


def test_to_static_follows_python_control_flow():
    function = paddle.jit.to_static(lambda x: x * 2 if x.sum() > 0 else -x, full_graph=True)
    assert [function(paddle.to_tensor(x)).item() for x in (3.0, -4.0)] == [6, 4]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * x.tolist()[0][0], "has none while a graph is recorded"),
        (lambda x: x * np.sqrt(x.numpy()), "has none while a graph is recorded"),
        (lambda x: paddle.stack([x] * x.shape[0]), "unknown until run time"),
    ],
)
def test_what_depends_on_a_value_is_refused_by_line(function, message, tmp_path):
    with pytest.raises(TypeError, match=f"test_exporting.py:{function.__code__.co_firstlineno}: .*{message}"):
        paddle.jit.save(function, tmp_path / "model", [InputSpec([None, 3])])
    assert not list(tmp_path.iterdir())
    assert paddle.in_dynamic_mode()


def test_tracing_leaves_outside_tensors_as_they_were(tmp_path):
    scratch, layer = paddle.zeros([3]), nn.Linear(3, 3)
    row = scratch[1:]

    def function(x):
        scratch[:] = x[0]
        return row + 1

    paddle.jit.save(function, tmp_path / "model", [InputSpec([None, 3])])
    assert (scratch.tolist(), row.tolist()) == ([0, 0, 0], [0, 0])
    assert paddle.jit.load(tmp_path / "model")(paddle.to_tensor([[1.0, 2, 3]])).tolist() == [3, 4]
    with pytest.raises(NotImplementedError, match=f"changes {layer.bias.name}"):
        paddle.jit.save(lambda x: layer.bias.copy_(x[0]), tmp_path / "model", [InputSpec([None, 3])])
    assert layer.bias.tolist() == [0, 0, 0]


def test_random_numbers_are_not_baked_in(tmp_path, predict):
    paddle.jit.save(
        lambda x: [x + paddle.rand(x.shape) for _ in range(2)], tmp_path / "model", [InputSpec([None])]
    )
    drawn = [y for _ in range(2) for y in predict(tmp_path / "model", np.zeros(50, "float32"))]
    assert len({y.tobytes() for y in drawn}) == 4
    assert all(0.3 < y.mean() < 0.7 for y in drawn)


def test_an_index_out_of_range_still_raises_after_export(tmp_path, predict):
    paddle.jit.save(lambda index: paddle.arange(4.0)[index], tmp_path / "model", [InputSpec([None], "int64")])
    assert predict(tmp_path / "model", np.array([3, -4]))[0].tolist() == [3, 0]
    with pytest.raises(IndexError):
        predict(tmp_path / "model", np.array([1, 4]))
