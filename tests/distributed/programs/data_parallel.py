"""Trains on shares of each batch, beside a plain model that gets the whole of it."""

import contextlib
import copy
import warnings

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed import fleet

fleet.init(is_collective=True)
rank, size = fleet.worker_index(), fleet.worker_num()
assert size > 1 and fleet.get_hybrid_communicate_group().get_data_parallel_world_size() == size


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2D(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 1))
        self.rare, self.idle = nn.Linear(1, 1), nn.Linear(1, 1)

    def forward(self, x, rare):
        return self.rare(self.body(x)) if rare else self.body(x)


class Recomputed(paddle.autograd.PyLayer):
    """All gradients come from a backward pass inside another."""

    @staticmethod
    def forward(context, run, x):
        context.run = run
        return run()

    @staticmethod
    def backward(context, gradient):
        with paddle.enable_grad():
            context.run().backward(gradient)
        return gradient


paddle.seed(0)
plain = Net()
paddle.seed(rank)
wrap = [fleet.distributed_model, lambda net: paddle.DataParallel(net, comm_buffer_size=1e-4)]
models = [wrapper(Net()) for wrapper in wrap]
assert list(models[0].state_dict()) == list(plain.state_dict())
np.testing.assert_allclose(models[0].parameters()[0], plain.parameters()[0], atol=1e-6)
models[1].set_state_dict(plain.state_dict())
models.append(copy.deepcopy(models[1]))
optimizers = [paddle.optimizer.Momentum(0.05, parameters=x.parameters()) for x in (plain, *models)]
data = np.random.default_rng(0).standard_normal((4, 2, size, 3, 1, 4, 4), "float32")
for step, halves in enumerate(data):
    for half, shares in enumerate(halves):
        losses = [plain(paddle.to_tensor(x), n == 0).square().mean() for n, x in enumerate(shares)]
        (sum(losses) / size).backward()
        for model in models:

            def loss(model=model, x=shares[rank]):
                return model(paddle.to_tensor(x), rank == 0).square().mean()

            with model.no_sync() if step % 2 and not half else contextlib.nullcontext():
                anchor = paddle.to_tensor(0.0, stop_gradient=False)
                (Recomputed.apply(loss, anchor) if step == 2 else loss()).backward()
            dist.all_gather(everyone := [], model.parameters()[0].grad)
            assert np.array_equal(everyone[0], everyone[1]) == (step % 2 == 0 or half == 1)
    for optimizer in optimizers:
        fleet.distributed_optimizer(optimizer).step()
        optimizer.clear_grad()
for model in models:
    assert model._layers.idle.weight.grad is None
    for found, wanted in zip(model.parameters(), plain.parameters(), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=2e-5)


def gradient_of(run):
    inner.clear_gradients()
    run(paddle.full([1, 1], rank)).backward()
    return inner.weight.grad.item()


inner, mean = nn.Linear(1, 1), (size - 1) / 2
with warnings.catch_warnings(record=True) as warned:
    warnings.simplefilter("always")
    assert gradient_of(lambda x: paddle.DataParallel(inner)(x)) == mean  # dropped before the backward pass
    wrapper = paddle.DataParallel(inner)
    assert gradient_of(lambda x, wrapper=wrapper: wrapper(x) + inner(x)) == 2 * mean and not warned
    for _ in range(2 * (rank == 0)):  # as in Paddle, one rank may go on alone with the inner layer
        assert gradient_of(inner) == 0
    assert gradient_of(wrapper) == mean
    del wrapper
    assert gradient_of(inner) == rank
assert ["not averaged" in str(x.message) for x in warned] == [True]


class OwnCall(nn.Layer):
    """No hook of this layer runs."""

    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([1, 1])

    def scaled(self, x):
        return x * self.weight

    __call__ = scaled


for wrapper_of in paddle.DataParallel, fleet.distributed_model:
    inner = OwnCall()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        assert gradient_of(lambda x, inner=inner, wrapper_of=wrapper_of: wrapper_of(inner)(x)) == mean
        wrapper = wrapper_of(inner)
        assert gradient_of(wrapper.forward) == mean
        earlier, later = (wrapper(paddle.full([1, 1], rank)) for _ in range(2))
        assert gradient_of(lambda x, y=later: 2 * y) == 2 * mean
        assert gradient_of(lambda x, y=earlier: 3 * y) == 3 * mean and not warned
        if rank == 1:
            assert gradient_of(inner) == gradient_of(inner.scaled) == 1 and len(warned) == 1
        assert gradient_of(wrapper) == mean

inner = nn.Linear(1, 1)
wrapper = paddle.DataParallel(inner)
del vars(wrapper)["_last_bytes"], vars(wrapper)["_label"]  # as in a pickle of 0.1.0
assert gradient_of(wrapper) == mean

by_hand = paddle.nn.Linear(1, 1)
by_hand(paddle.full([1, 1], dist.get_rank())).backward()
fleet.utils.hybrid_parallel_util.fused_allreduce_gradients(by_hand.parameters(), None)
assert by_hand.weight.grad.item() == (dist.get_world_size() - 1) / 2
assert dist.parallel.parallel_helper._is_parallel_ctx_initialized()
print("finished")
