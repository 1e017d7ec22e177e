"""What recordings of Paddle cannot show about recurrent layers and their losses."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F
from oarlock.paddle.static import InputSpec


class Recognizer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features, self.head = nn.Conv2D(1, 4, (2, 1)), nn.Linear(16, 3)
        self.context = nn.LSTM(4, 8, direction="bidirect")

    def forward(self, images):
        return self.head(self.context(self.features(images).squeeze(2).transpose([0, 2, 1]))[0])


class Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.GRU(2, 2), nn.RNN(nn.SimpleRNNCell(2, 2), is_reverse=True)

    def forward(self, x, lengths):
        return self.second(self.first(x, None, lengths)[0], None, lengths)


@pytest.fixture
def on_reference():
    """Networks are slow to compile, and one test of that is enough."""
    with paddle.device_guard("reference"):
        yield


def test_a_recognizer_learns_and_compiles_only_at_first():
    paddle.seed(0)
    model, images, labels = Recognizer(), paddle.randn([2, 1, 2, 4]), paddle.to_tensor([[1, 2], [2, 2]])
    optimizer = paddle.optimizer.SGD(0.5, model.parameters())

    def train():
        logits = model(images).transpose([1, 0, 2])
        loss = F.ctc_loss(logits, labels, paddle.to_tensor([4, 4]), paddle.to_tensor([2, 2]))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    first = [train() for _ in range(2)]
    with oarlock.observe() as seen:
        later = [train() for _ in range(60)]
    assert not seen.compilations
    assert later[-1] < first[0] / 10


def test_a_standard_layer_is_one_plan_for_all_lengths(always_compile):
    layer = nn.LSTM(1, 2)
    for length in 20, 31, 45:
        with oarlock.observe() as seen:
            layer(paddle.ones([1, length, 1]))[0].sum().backward()
            layer.weight_hh_l0.grad.numpy()
            layer.clear_gradients(False)
    assert not seen.compilations
    assert (
        sum(time.calls for name, time in seen.kernels.items() if name.startswith("next iteration")) == 2 * 45
    )


def test_a_longer_sequence_compiles_no_steps_of_any_cell_again(always_compile):
    layer = nn.RNN(nn.SimpleRNNCell(1, 2))
    for length in 32, 48:
        with oarlock.observe() as seen:
            layer(paddle.ones([1, length, 1]))[0].sum().backward()
            layer.cell.weight_hh.grad.numpy()
            layer.zero_grad()
        assert any("tanh" in compilation.recorded for compilation in seen.compilations) == (length == 32)


def exported(folder):
    """Models saved with unknown batches and lengths: each prefix, some inputs, and the layer's results."""
    paddle.seed(0)
    for model, inputs, shapes in (
        (Recognizer(), [paddle.randn([3, 1, 2, 5])], [[None, 1, 2, None]]),
        (Reader(), [paddle.randn([2, 3, 2]), paddle.to_tensor([1, 3])], [[None, None, 2], [None]]),
    ):
        prefix, results = f"{folder}/{type(model).__name__}", model(*inputs)
        paddle.jit.save(model, prefix, [InputSpec(shape, x.dtype) for shape, x in zip(shapes, inputs)])
        results = results if isinstance(results, tuple) else [results]
        yield prefix, [x.numpy() for x in inputs], [y.numpy() for y in results]


def test_unknown_lengths_are_exported_as_loops(tmp_path, on_reference):
    for prefix, inputs, wanted in exported(tmp_path):
        found = paddle.jit.load(prefix)(*inputs)
        for x, y in zip(found if isinstance(found, list) else [found], wanted, strict=True):
            np.testing.assert_allclose(x.numpy(), y, atol=1e-5)


def test_the_real_paddle_runs_the_loops(tmp_path, real_paddle):
    models = list(exported(tmp_path))
    for (_, _, wanted), found in zip(models, real_paddle("run", [model[:2] for model in models])):
        assert not isinstance(found, str), found
        for x, y in zip(found, wanted, strict=True):
            np.testing.assert_allclose(x, y, atol=1e-5)


def test_dropout_comes_between_layers_and_only_in_training(on_reference):
    layer, x = nn.SimpleRNN(2, 2, 2, dropout=1.0), paddle.ones([1, 1, 2])
    last = layer(x)[1]
    assert last[0].allclose(layer[0](x)[1], atol=1e-6)
    assert last[1].allclose(layer[1](x * 0)[1], atol=1e-6)
    assert layer.eval()(x)[0].allclose(layer[1](layer[0](x)[0])[0], atol=1e-6)


def test_the_gradient_of_a_backward_gru_with_lengths(on_reference):
    layer, lengths = nn.GRU(1, 2, direction="bidirect").double(), paddle.to_tensor([2])
    x, first = paddle.randn([1, 3, 1], "float64"), paddle.randn([2, 1, 2], "float64")

    def total(shift):
        return sum(y.sum() for y in layer(x + shift, first + shift, lengths))

    shift = paddle.to_tensor(0, "float64", stop_gradient=False)
    total(shift).backward()
    assert shift.grad.item() == pytest.approx((total(1e-6) - total(-1e-6)).item() / 2e-6)


def test_misshapen_states_are_refused():
    with pytest.raises(ValueError, match=r"LSTM: initial_states must have shapes \[\[1, 2, 4\], \[1, 2, 4"):
        nn.LSTM(3, 4)(paddle.ones([2, 5, 3]), paddle.ones([1, 2, 4]))


def ctc(logits, labels, steps, count, **settings):
    logits = paddle.to_tensor(np.array(logits, "float32")[:, None], stop_gradient=False)
    loss = F.ctc_loss(logits, *map(paddle.to_tensor, ([labels], [steps], [count])), **settings)
    loss.backward()
    return loss.item(), logits.grad.numpy()


def test_the_mean_of_an_empty_label_is_finite():
    assert ctc([[0, 0]] * 3, [1], 3, 0)[0] == pytest.approx(3 * np.log(2))


def test_an_unlikely_label_does_not_underflow():
    loss, gradient = ctc([[500, 0]], [1], 1, 1)
    assert (loss, gradient.tolist()) == (500, [[[1, -1]]])


def test_zero_infinity_drops_an_impossible_label():
    assert ctc([[0, -np.inf]], [1], 1, 1)[0] == np.inf
    loss, gradient = ctc([[0, -np.inf]], [1], 1, 1, zero_infinity=True)
    assert loss == 0
    assert not gradient.any()


@pytest.mark.parametrize(
    ("targets", "problem"),
    [(([2], 1, 1), "labels"), (([1], 2, 1), "input_lengths"), (([1], 1, 2), "label_lengths")],
)
def test_targets_out_of_range_are_refused(targets, problem):
    with pytest.raises(ValueError, match=f"ctc_loss: {problem} must be from 0 to 1, not 2"):
        ctc([[0, 0]], *targets)


def test_a_second_gradient_is_refused():
    logits, one = paddle.ones([1, 1, 2]), paddle.to_tensor([1])
    logits.stop_gradient = False
    (slopes,) = paddle.grad(F.ctc_loss(logits, one[None], one, one), logits, create_graph=True)
    slopes.square().sum().backward()
    with pytest.raises(NotImplementedError, match="ctc has no second gradient"):
        logits.grad.numpy()
