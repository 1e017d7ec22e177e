"""Where recorded work is cut."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices import observation


@pytest.fixture
def default_compile(set_tiers):
    set_tiers("auto")


class PlanSizes(observation.Observation):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def note_plan(self, graph, device, started):
        self.sizes.append(len(graph.nodes))


def plan_sizes(work):
    """The number of calls in each plan that ran."""
    with observation.watched_by(PlanSizes()) as seen:
        work()
        paddle.device.synchronize()
    return seen.sizes


def model():
    paddle.seed(0)
    net = paddle.nn.Sequential(paddle.nn.Linear(3, 4), paddle.nn.Tanh())
    for parameter in net.parameters():
        parameter.numpy()
    return net


def batch(number):
    return paddle.to_tensor(np.random.default_rng(number).normal(size=(2, 3)).astype("float32"))


@pytest.mark.parametrize("mode", ["no_grad", "eval", "accumulate"])
def test_an_unread_loop_runs_as_a_read_one_does(default_compile, mode):
    def loop(read):
        net, losses = model(), []
        if mode == "eval":
            net.eval()

        def work():
            for number in range(12):
                with paddle.set_grad_enabled(mode != "no_grad"):
                    loss = net(batch(number)).mean()
                if mode == "accumulate":
                    loss.backward()
                losses.append(loss.item() if read else loss.detach())

        sizes = plan_sizes(work)
        gradients = [x.grad.tolist() for x in net.parameters() if x.grad is not None]
        return sizes, [*map(float, losses)], gradients

    unread = loop(read=False)
    assert len(unread[0]) == 12 and unread == loop(read=True)


def test_accumulation_without_layers_is_cut_after_backward(default_compile):
    weight = model()[0].weight

    def work():
        for number in range(12):
            (batch(number) @ weight).sum().backward()

    sizes = plan_sizes(work)
    assert len(sizes) == 11 and len(set(sizes[1:])) == 1  # the second round shows that it is a loop
    expected = sum(batch(number).numpy().sum(0) for number in range(12))
    np.testing.assert_allclose(weight.grad.numpy()[:, 0], expected, rtol=1e-4)


def test_a_training_step_that_calls_its_model_twice_is_one_plan(default_compile):
    net, criterion = model(), paddle.nn.MSELoss()
    optimizer = paddle.optimizer.SGD(0.1, parameters=net.parameters())

    def work():
        for number in range(3):
            criterion(net(batch(number)), net(batch(9))).backward()
            optimizer.step()
            optimizer.clear_grad()

    work()
    assert len(plan_sizes(work)) == 3


def test_a_shared_activation_cuts_nothing(always_compile):
    net, activation, kept = model(), paddle.nn.ReLU(), []
    with paddle.no_grad():
        assert len(plan_sizes(lambda: kept.append(activation(net(activation(batch(0))))))) == 1


def test_converting_many_arrays_does_not_pile_them_up(default_compile):
    source = np.ones(5 << 20, "float32")
    kept = []
    assert (
        len(plan_sizes(lambda: kept.extend(paddle.to_tensor(source).astype("int8") for _ in range(6)))) == 3
    )
