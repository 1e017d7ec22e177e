"""Each stage of sharding, through each of Paddle's doors, against one process."""

import sys

import llama
import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn, optimizer as optimizers
from paddle.distributed import fleet
from paddle.distributed.fleet.utils.mix_precision_utils import MixPrecisionLayer, MixPrecisionOptimizer
from paddle.distributed.fsdp.fully_shard import fully_shard
from paddle.distributed.sharding import group_sharded_parallel, save_group_sharded_model

from oarlock.distributed import zero

RANK, SIZE = dist.get_rank(), dist.get_world_size()
STAGES = 1, 2, 3
DATA = np.random.RandomState(0).normal(size=(4, 6 * SIZE, 5)).astype("float32")


def sharded(stage, model, optimizer, **options):
    if stage == 1:
        return fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)
    return group_sharded_parallel(model, optimizer, {2: "os_g", 3: "p_g_os"}[stage], **options)[:2]


class Awkward(nn.Layer):
    """No degree divides its sizes. It has parameters that are too small to cut, frozen or not used."""

    def __init__(self):
        super().__init__()
        self.first, self.frozen, self.idle, self.last = (
            nn.Linear(*n) for n in [(5, 7), (7, 7), (7, 7), (7, 1)]
        )
        self.gain, self.row = self.create_parameter([]), self.create_parameter([1, 7])
        for n, x in enumerate(self.parameters()):
            x.set_value(np.random.RandomState(n).normal(0.1, 0.5, x.shape).astype("float32"))
        self.frozen.weight.stop_gradient = True

    def forward(self, x):
        x = self.frozen(self.first(x).tanh()) @ self.frozen.weight.T
        return (self.last(x * self.row) * self.gain).square().mean()


def share(step, whole=False):
    return paddle.to_tensor(DATA[step] if whole else np.split(DATA[step], SIZE)[RANK])


def train(model, optimizer, steps=(0, 1, 2), whole=False, parts=1, clears=True):
    for step in steps:
        for part in share(step, whole).chunk(parts):
            (model(part) / parts).backward()
        optimizer.step()
        if clears:
            optimizer.clear_grad()


def assert_same_weights(model, wanted, tolerance=2e-5):
    for (key, x), y in zip(model.state_dict().items(), wanted.state_dict().values(), strict=True):
        found, expected = (z.astype("float32").numpy() for z in (x, y))
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance, err_msg=key)


def assert_as_one_process(make, stages=STAGES, build=Awkward, **how):
    train(wanted := build(), make(wanted.parameters()), whole=True, **how)
    for stage in stages:
        train(*sharded(stage, model := build(), make(model.parameters())), **how)
        assert_same_weights(model, wanted)


def adamw(parameters, **options):
    return optimizers.AdamW(0.05, parameters=parameters, weight_decay=0.1, **options)


def held(tensor):
    return tensor._local_value().size


def check_llama():
    wanted = llama.one_process()
    for stage in STAGES:
        model = llama.Llama(recomputes=stage == 3)
        llama.assert_same(llama.trained(*sharded(stage, model, llama.optimizer_of(model))), wanted)
    for block in (model := llama.Llama()).blocks:
        fully_shard(block)
    optimizer = fleet.distributed_optimizer(llama.optimizer_of(fully_shard(model)))
    llama.assert_same(llama.trained(model, optimizer), wanted)
    assert held(model.blocks[0].qkv.weight) * SIZE == model.blocks[0].qkv.weight.size


class Lion(optimizers.Optimizer):
    """A program's own optimizer, with Paddle's hooks."""

    def _create_accumulators(self, block, parameters):
        for parameter in parameters:
            self._add_accumulator("mean", parameter)

    def _append_optimize_op(self, block, pair):
        mean = self._get_accumulator("mean", pair[0])
        mean.set_value(0.5 * mean + pair[1])
        pair[0].set_value(pair[0] - 0.01 * mean.tanh())


class ByHand(optimizers.SGD):
    @paddle.no_grad()
    def step(self):
        for x in self._parameter_list:
            if x.grad is not None:
                x.set_value(x - 0.01 * x.grad / x.grad.abs().max())


def check_optimizers():
    assert_as_one_process(lambda p: adamw(p, grad_clip=nn.ClipGradByGlobalNorm(0.1)), parts=3)
    assert_as_one_process(
        lambda p: optimizers.Lamb(0.05, parameters=p, grad_clip=nn.ClipGradByNorm(0.1)), [3]
    )
    assert_as_one_process(lambda p: optimizers.Momentum(0.01, parameters=p, weight_decay=0.1), clears=False)
    assert_as_one_process(lambda p: optimizers.ASGD(0.01, 2, p), [3])
    assert_as_one_process(lambda p: Lion(0.1, p), [1, 3])
    assert_as_one_process(lambda p: ByHand(0.1, p), [1, 3])


class Branching(Awkward):
    """Only the first rank's rows use one layer, and only in some steps."""

    def forward(self, x):
        losses = [
            Awkward.forward(self, rows) + (self.idle.bias.sum() + self.idle.weight.sum() if first else 0)
            for rows in x.chunk(len(x) // 6)
            for first in [any(np.array_equal(rows, DATA[step, :6]) for step in (0, 2))]
        ]
        return sum(losses) / len(losses)


def check_unused_parameters():
    assert_as_one_process(adamw, [1, 2], Branching)
    model, _ = sharded(2, layer := Awkward(), adamw(layer.parameters()))
    model(share(0)).backward()
    (wanted := Awkward())(share(0, whole=True)).backward()
    assert layer.idle.weight.grad is None and layer.frozen.weight.grad is None
    np.testing.assert_allclose(layer.first.weight.grad, wanted.first.weight.grad, rtol=1e-4, atol=1e-5)
    assert layer.first.weight.grad.placements is None
    assert held(layer.first.weight.grad) < layer.first.weight.size and not layer.first.weight.grad.is_dist()


class Reentrant(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x, layer):
        context.x, context.layer = x, layer
        return layer(x)

    @staticmethod
    def backward(context, gradient):
        with paddle.enable_grad():
            (x := context.x.detach()).stop_gradient = False
            context.layer(x).backward(gradient)
        return x.grad


class Nesting(Awkward):
    """One layer's gradients come in two parts, from backward passes of their own."""

    def forward(self, x):
        x = Reentrant.apply(Reentrant.apply(self.first(x), self.idle).tanh(), self.idle)
        return self.last(x).square().mean()


def check_gradients_that_come_late():
    assert_as_one_process(adamw, [2, 3], Nesting)


def in_bfloat16(stage):
    model = Awkward()
    model, optimizer = paddle.amp.decorate(model, adamw(model.parameters()), "O2", "bfloat16")
    MixPrecisionLayer(model, "bfloat16")
    optimizer = MixPrecisionOptimizer(optimizer)
    wrapped, optimizer = sharded(stage, model, optimizer) if stage else (model, optimizer)
    for step in range(2):
        for part in share(step, whole=not stage).chunk(1 if stage else SIZE):
            with paddle.amp.auto_cast(level="O2", dtype="bfloat16"):
                loss = wrapped(part.astype("bfloat16"))
            (loss / (1 if stage else SIZE)).backward()
        assert model.first.weight.grad is None and model.first.weight.main_grad.dtype == paddle.float32
        optimizer.step()
        optimizer.clear_grad()
    return optimizer.state_dict()["master_weights"][model.first.weight.name]


def check_master_weights():
    wanted = in_bfloat16(0)
    for master in map(in_bfloat16, STAGES):
        assert master.dtype == paddle.float32 and held(master) < master.size
        np.testing.assert_allclose(master, wanted, atol=1e-5)


def check_overflow():
    model = Awkward()
    with pytest.MonkeyPatch.context() as patch:  # scaling is off where float16 gains nothing
        patch.setattr("oarlock.paddle.amp.grad_scaler.has_effect", lambda *_: True)
        scaler = paddle.amp.GradScaler(init_loss_scaling=4.0)
    wrapped, optimizer, scaler = group_sharded_parallel(model, adamw(model.parameters()), "p_g_os", scaler)
    for factor in (np.inf if RANK == 0 else 1.0), 1.0:
        scaler.scale(wrapped(share(0)) * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
    train(wanted := Awkward(), adamw(wanted.parameters()), [0], whole=True)
    assert_same_weights(model, wanted)


def check_checkpoints():
    train(wanted := Awkward(), adamw(wanted.parameters()), range(4), whole=True)

    def state_of(model, optimizer):
        return (weights := model._layers.sharded_state_dict()) | optimizer.sharded_state_dict(weights)

    for saving, loading in (3, 1), (1, 3):
        train(*(first := sharded(saving, layer := Awkward(), adamw(layer.parameters()))), [0, 1])
        dist.save_state_dict(state_of(*first), f"stage{saving}")
        second = sharded(loading, layer := Awkward(), adamw(layer.parameters()))
        dist.load_state_dict(state_of(*second), f"stage{saving}")
        train(*second, [2, 3])
        assert_same_weights(layer, wanted)

    train(*(first := sharded(3, layer := Awkward(), adamw(layer.parameters()))), [0, 1])
    save_group_sharded_model(first[0], "whole", first[1])
    for stage in 0, 3:
        optimizer = adamw((layer := Awkward()).parameters())
        optimizer.set_state_dict(paddle.load("whole/model.pdopt"))
        model, optimizer = sharded(stage, layer, optimizer) if stage else (layer, optimizer)
        model.set_state_dict(paddle.load("whole/model.pdmodel"))
        train(model, optimizer, [2, 3], whole=not stage)
        assert_same_weights(layer, wanted)
    assert held(optimizer._accumulators["moment1"][layer.first.weight.name]) < layer.first.weight.size
    model.get_all_parameters()
    if RANK == 0:
        assert_same_weights(layer, wanted)
    model(share(0))
    assert held(layer.frozen.weight) < layer.frozen.weight.size


def check_meshes():
    train(wanted := Awkward(), adamw(wanted.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.1)), whole=True)
    mesh = dist.ProcessMesh(np.arange(SIZE)[::-1].reshape(-1, 2).T, dim_names=["dp", "mp"])
    for stage in dist.ShardingStage1, dist.ShardingStage2, dist.ShardingStage3:
        model = Awkward()
        model.first.weight = dist.shard_tensor(model.first.weight, mesh, [dist.Replicate(), dist.Shard(1)])
        optimizer = adamw(model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.1))
        optimizer = dist.shard_optimizer(optimizer, stage("dp", mesh))
        for step in range(3):
            model(dist.shard_tensor(DATA[step], mesh, [dist.Shard(0)])).backward()
            assert model.first.weight.grad.placements[0].is_partial() == (stage is dist.ShardingStage1)
            optimizer.step()
            optimizer.clear_grad()
        assert_same_weights(model, wanted)
        both = [dist.Shard(0), dist.Shard(1)]
        assert optimizer._accumulators["moment1"][model.first.weight.name].placements == both
        assert (model.first.weight.placements == both) == (stage is dist.ShardingStage3)
    with pytest.raises(ValueError, match=r"has the axes \['dp', 'mp'\], not 'data'"):
        dist.shard_optimizer(adamw(Awkward().parameters()), dist.ShardingStage1("data", mesh))


def check_first_values():
    """Each rank draws its own, and keeps running statistics of its own."""
    for stage in 2, 3:
        paddle.seed(RANK)
        first = (layer := nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1D(4)))[0].weight.numpy()
        model, _ = sharded(stage, layer, adamw(layer.parameters()))
        assert np.array_equal(layer[0].weight, first) == (RANK == 0)
        model(share(0))
        np.testing.assert_allclose(layer[1]._mean, 0.1 * layer[0](share(0)).mean(0).numpy(), atol=1e-6)


def check_errors():
    with pytest.raises(RuntimeError, match="the ranks disagree"):
        sharded(3, layer := nn.Linear(2, 2 + RANK), adamw(layer.parameters()))
    sharded(3, layer := Awkward(), adamw(layer.parameters()))
    with pytest.raises(RuntimeError, match=r"disagree.*parameter \d+ of sharding.*parameter \d+ of sharding"):
        (paddle.ones([1, 7]) @ (layer.idle if RANK else layer.frozen).weight).numpy()
    model, optimizer = sharded(1, layer := Awkward(), inner := adamw(layer.parameters()))
    with pytest.raises(NotImplementedError, match="each has a share"):
        _ = optimizer._param2rank
    model(share(0)).backward()
    with pytest.raises(RuntimeError, match="have not been averaged"):
        inner.step()
    with pytest.raises(NotImplementedError, match="offloaded"):
        sharded(2, layer, inner, offload=True)


def check_with_other_layouts():
    wanted = llama.one_process()
    for degrees, stage in [({"mp": 2}, 2), ({"mp": 2}, 3), *(({"dp": 2}, stage) for stage in STAGES)]:
        groups = llama.arrange(sharding=2, **degrees)
        model = llama.Llama("tensor" if "mp" in degrees else None)
        optimizer = llama.optimizer_of(model)
        options = {
            "group": groups.get_sharding_parallel_group(),
            "dp_group": groups.get_data_parallel_group(),
        }
        llama.assert_same(llama.trained(*sharded(stage, model, optimizer, **options)), wanted)


zero._LEAST_BUCKET = 40  # so that these models have several
llama.arrange(sharding=SIZE)
for name in sys.argv[1:]:
    globals()[f"check_{name}"]()
print("finished")
