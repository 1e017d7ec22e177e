"""Pipelines give the losses and weights of one process. On four ranks: longer ones, and with replicas."""

import llama
import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel as mp

from oarlock.distributed.communicator import bytes_sent

RANK, SIZE, WORDS = dist.get_rank(), dist.get_world_size(), 7


class Words(nn.Embedding):
    def forward(self, tokens):
        return super().forward(tokens), {"mask": tokens > 0, "scale": 0.5, "nothing": None}


class Block(nn.Linear):
    """Passes on a tensor that has no gradient, one that is never used, and a dict. It writes to its input."""

    def forward(self, given):
        x, *_, extras = given
        assert extras["mask"].stop_gradient and extras["nothing"] is None
        if len(given) > 2:
            assert given[1].stop_gradient
            x = x.scale_(extras["scale"]) + given[1]
        y = super().forward(x).tanh() * extras["mask"].unsqueeze(-1).astype(x.dtype)
        return x + y, y.detach(), y * 2, extras


def steps():
    return [
        mp.SharedLayerDesc("words", Words, None, "weight", WORDS, 4),
        *(mp.LayerDesc(Block, 4, 4) for _ in range(8)),
        mp.SharedLayerDesc("words", Words, lambda words, x: x[0] @ words.weight.T, "weight", WORDS, 4),
    ]


def built(**options):
    paddle.seed(1)
    return mp.PipelineLayer(steps(), loss_fn=nn.CrossEntropyLoss(), **options)


def batch(step, count, replica):
    """Each micro-batch has its own length."""
    numbers = np.random.default_rng([step, replica])
    tokens = [numbers.integers(WORDS, size=(2, 2, 2 + (step + n) % 3)) for n in range(count)]
    return [[paddle.to_tensor(pair[side]) for pair in tokens] for side in (0, 1)]


def optimizer_of(model):
    return paddle.optimizer.Momentum(0.1, parameters=model.parameters())


def started(stages, count, mode="1F1B", **hybrid):
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"pp_degree": stages, **hybrid}
    strategy.pipeline_configs = {"accumulate_steps": count, "micro_batch_size": 2, "schedule_mode": mode}
    fleet.init(is_collective=True, strategy=strategy)
    return fleet.get_hybrid_communicate_group()


def mean_loss(whole, data):
    return paddle.stack([nn.functional.cross_entropy(whole(x), y) for x, y in zip(*data)]).mean()


def require_close(found, wanted):
    np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=2e-6, rtol=1e-5)


def check_training(stages, count, mode="1F1B", hybrid=None, **options):
    groups, replicas = started(stages, count, mode, **hybrid or {}), SIZE // stages
    replica = groups.get_data_parallel_rank() + groups.get_sharding_parallel_rank()
    whole, own = built(num_stages=1), built(topology=groups.topology(), **options)
    assert len(own.parameters()) <= 1 + 2 * -(-8 // stages) + 2
    model, plain = fleet.distributed_model(own), optimizer_of(whole)
    optimizer = fleet.distributed_optimizer(optimizer_of(model))
    for step in range(2):
        inputs, labels = batch(step, count, replica)
        data = [inputs if groups.is_first_stage else None, labels if groups.is_last_stage else None]
        loss = model.train_batch(iter(zip(inputs, labels)) if step else data, optimizer)
        losses = [mean_loss(whole, batch(step, count, n)) for n in range(replicas)]
        require_close(loss, losses[replica])
        (sum(losses) / replicas).backward()
        plain.step()
        plain.clear_grad()
    for key, weight in own.state_dict().items():
        require_close(weight, whole.state_dict()[key])
    require_close(model.eval_batch(data, compute_loss=True), mean_loss(whole, [inputs, labels]))
    results = model.eval_batch(data)
    assert len(results) == (count if groups.is_last_stage else 0)
    for y, x in zip(results, inputs):
        require_close(y, whole(x))


def check_gradients_add_up():
    """Over two batches, in a shared weight too. `delay_scale_loss` leaves the division to the program."""
    started(2, 2, pp_configs={"delay_scale_loss": True})
    whole, own = built(num_stages=1), built(num_stages=2)
    model = fleet.distributed_model(own)
    for data in batch(0, 2, 0), batch(1, 2, 0):
        each = model.forward_backward_pipeline(data, return_micro_batch_loss=True)
        (loss := 2 * mean_loss(whole, data)).backward()
        require_close(each.sum(), loss)
    for key, weight in own.state_dict().items():
        require_close(weight.grad, whole.state_dict()[key].grad)
    shared = own.shared_layers["words"].weight
    assert shared.is_firstly_shared == (RANK == 0)
    shared.set_value(shared + RANK)  # as if the stages' optimizers had rounded differently
    model.eval_batch(data)
    assert shared.tolist() == whole.shared_layers["words"].weight.tolist()


def check_errors_reach_every_stage():
    started(2, 2)
    for options, said in (
        ({"num_stages": 3}, "2 ranks cannot be cut into 3"),
        ({"num_stages": 2, "seg_method": "layer:Block", "num_virtual_pipeline_stages": 3}, "8 steps match"),
        ({"num_stages": 2, "num_virtual_pipeline_stages": 6}, "too few"),
        ({"num_stages": 2, "seg_method": [0, 11]}, "does not cut"),
        ({"num_stages": 1}, "pp_degree is 2"),
    ):
        with pytest.raises(ValueError, match=said):
            fleet.distributed_model(built(**options))
    with pytest.raises(RuntimeError, match="disagree"):
        fleet.distributed_model(built(num_stages=2, seg_method=[0, 4 + RANK]))
    model = fleet.distributed_model(built(num_stages=2))
    optimizer, (inputs, labels) = fleet.distributed_optimizer(optimizer_of(model)), batch(0, 2, 0)
    for data, said in (
        ([paddle.zeros([3, 2], "int64"), labels], "a batch of 3"),
        ([inputs, labels[:1]], "a batch of 1"),
        (iter([(inputs[0], labels[0])]), "ended after 1"),
    ):
        with pytest.raises((ValueError, RuntimeError), match=said):
            model.train_batch(data, optimizer)
    with pytest.raises(TypeError, match="distributed_optimizer"):
        model.train_batch([inputs, labels], optimizer_of(model))
    model.accumulate_steps = 1 + RANK
    with pytest.raises(RuntimeError, match=r"accumulate_steps=1.*accumulate_steps=2"):
        model.train_batch(batch(0, 1 + RANK, 0), optimizer)
    model.accumulate_steps = 2
    assert model.train_batch([inputs, labels], optimizer).item() > 0


def check_an_overflow_on_one_stage_skips_the_step_on_both():
    started(2, 1)
    layers = [nn.Linear(1, 1, nn.initializer.Constant(1), False) for _ in range(2)]
    model = fleet.distributed_model(mp.PipelineLayer(layers, 2, loss_fn=lambda y, _: y.mean()))
    optimizer = fleet.distributed_optimizer(paddle.optimizer.SGD(0.25, model.parameters()))
    with pytest.MonkeyPatch.context() as patch:  # scaling is off where float16 gains nothing
        patch.setattr("oarlock.paddle.amp.grad_scaler.has_effect", lambda *_: True)
        scaler, seen = fleet.distributed_scaler(paddle.amp.GradScaler(init_loss_scaling=8)), []
    for factor in np.inf, 1:
        hook = layers[0].weight.register_hook(lambda gradient, factor=factor: gradient * factor)
        loss = model.train_batch([paddle.ones([2, 1]), None], optimizer, scaler=scaler)
        seen.append((loss.item(), layers[RANK].weight.item(), scaler._scale.item()))
        hook.remove()
    assert seen == [(1, 1, 4), (1, 0.75, 4)]


def check_llama():
    """Its losses, and that little is sent beside activations, their gradients and the tied embedding."""
    wanted, count = llama.one_process(blocks=4), 2
    for chunks in 1, 2:
        llama.arrange(pp=2, accumulate_steps=count, micro_batch_size=llama.BATCH // count)
        model = llama.pipeline(blocks=4, seg_method="layer:Block", num_virtual_pipeline_stages=chunks)
        optimizer = fleet.distributed_optimizer(llama.optimizer_of(model))
        model, before = fleet.distributed_model(model), bytes_sent()
        llama.assert_same(llama.trained(model, optimizer), wanted)
        activations, embedding = 4 * llama.BATCH * llama.LENGTH * llama.WIDTH, 4 * llama.WORDS * llama.WIDTH
        crossings = 2 * chunks - 1
        theory = crossings * activations + embedding * (2 if RANK == 0 else 1)
        assert 0 < (bytes_sent() - before) / llama.STEPS - theory < 200 * count * crossings + 500


if SIZE == 2:
    check_training(2, 3)
    check_training(2, 1, seg_method=[0, 5], recompute_interval=2)
    check_training(2, 5, seg_method="layer:block", num_virtual_pipeline_stages=2)
    check_training(2, 2, "FThenB", num_virtual_pipeline_stages=3)
    check_gradients_add_up()
    check_errors_reach_every_stage()
    check_an_overflow_on_one_stage_skips_the_step_on_both()
    check_llama()
else:
    check_training(4, 5, seg_method="layer:Block", num_virtual_pipeline_stages=2)
    check_training(2, 2)
print("finished")
