"""On two or four ranks: the small Llama under `parallelize`, `to_static` and `Engine`."""

import llama
import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn
from paddle.distributed import Replicate, Shard
from paddle.distributed.fleet import auto

from oarlock.distributed import communicator
from oarlock.paddle.amp import grad_scaler

grad_scaler.has_effect = lambda *_: True  # scaling is off where float16 gains nothing
rank, WANTED = dist.get_rank(), llama.one_process()
SAMPLES = [(row[:-1], row[1:]) for row in llama.TOKENS.reshape(-1, llama.LENGTH + 1)]


class Logits(llama.Llama):
    def forward(self, tokens):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = llama.recompute(block, x) if self.recomputes else block(x)
        return self.embedding.logits(self.norm(x))


def config(mp=1, pp=1, level=0, sequence=False):
    joins, cuts = [dist.SequenceParallelEnd(False)] * sequence, [dist.SequenceParallelBegin(False)] * sequence
    plan = {
        "embedding.table": [dist.RowWiseParallel(), *cuts],
        "blocks.*.(qkv|gate_and_up)": [dist.ColWiseParallel(), *joins],
        "blocks.*.(out|down)": [dist.RowWiseParallel(), *cuts],
    }
    return {
        "dp_config": {"sharding_level": level},
        "mp_config": {"parallelize_plan": plan} if mp > 1 else None,
        "pp_config": {"split_spec": "blocks"} if pp > 1 else None,
    }


def built(dp=1, mp=1, pp=1, recomputes=False, **options):
    mesh, model = auto.create_mesh([("pp", pp), ("dp", dp), ("mp", mp)]), Logits(recomputes=recomputes)
    model, optimizer = dist.parallelize(model, llama.optimizer_of(model), config=config(mp, pp, **options))
    stages = mesh.get_mesh_with_dim("pp")
    batches = paddle.io.DataLoader(SAMPLES, batch_size=llama.BATCH)
    return model, optimizer, dist.shard_dataloader(batches, [stages[0], stages[-1]], shard_dims="dp")


def eagerly(model, optimizer, loader):
    losses, scaler = [], dist.shard_scaler(paddle.amp.GradScaler(init_loss_scaling=64))
    for tokens, labels in loader():
        scaler.scale(loss := model.loss(model(tokens), labels)).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        losses.append(dist.reshard(loss, dist.get_mesh(), []).item())
    llama.assert_same(losses, WANTED)
    return model


def statically(model, optimizer, loader, **switches):
    step = dist.to_static(model, loader, model.loss, optimizer, dist.Strategy(switches))
    llama.assert_same([step(*batch) for batch in loader], WANTED)
    return step


def with_own_batches(**layout):
    """This switch stays on."""
    dist.enable_auto_dp()
    (model, optimizer, _), losses = built(dp=2, **layout), []
    for step in range(llama.STEPS):
        tokens, labels = llama.batch(step, dist.get_mesh().get_rank_by_dim_and_process_id("dp", rank), 2)
        (loss := model.loss(model(tokens), labels)).backward()
        optimizer.step()
        optimizer.clear_grad()
        dist.all_reduce(mean := paddle.to_tensor(loss.item()), dist.ReduceOp.AVG)
        losses.append(mean.item())
    llama.assert_same(losses, WANTED)


def held(parameter):
    return parameter._local_value().size / parameter.size


if dist.get_world_size() == 4:
    model = eagerly(*built(mp=2, pp=2, recomputes=True))
    assert [held(x.qkv.weight) for x in model.blocks] == ([0.5, 0] if rank < 2 else [0, 0.5])
    statically(*built(dp=2, pp=2, level=2), pipeline={"enable": True, "accumulate_steps": 2})
    eagerly(*built(dp=2, mp=2, level=3, sequence=True))
    with_own_batches(mp=2, level=1, sequence=True)
    print("finished")
    raise SystemExit

assert held(eagerly(*built(dp=2, level=3)).blocks[0].qkv.weight) == 0.5
assert held(eagerly(*built(mp=2, sequence=True)).embedding.weight) == 0.5
assert [held(x.out.weight) for x in eagerly(*built(pp=2)).blocks] == [1 - rank, rank]


def bytes_of_a_step(**layout):
    step = statically(*(parts := built(**layout)))
    batch = next(parts[2])
    paddle.device.synchronize()
    before = communicator.bytes_sent()
    step(*batch)
    paddle.device.synchronize()
    return communicator.bytes_sent() - before


# Data parallelism sends each gradient once. Tensor parallelism sums an activation five times each way.
weights = sum(4 * x.size for x in Logits().parameters())
activation = 4 * llama.BATCH * llama.LENGTH * llama.WIDTH
sent = bytes_of_a_step(dp=2), bytes_of_a_step(mp=2)
assert weights <= sent[0] < 1.03 * weights and 10 * activation <= sent[1] < 11 * activation, sent

# A pass is only recorded, so nothing is sent until a result is wanted.
model, _, loader = built(mp=2)
tokens, labels = next(loader)
paddle.device.synchronize()
before = communicator.bytes_sent()
loss = model.loss(nn.functional.dropout(model(tokens)), labels)
assert communicator.bytes_sent() == before and loss > 0 and communicator.bytes_sent() > before

statically(*built(dp=2), sharding={"enable": True, "stage": 2, "degree": 2})
for schedule in "1F1B", "FThenB":
    model, optimizer, loader = built(pp=2)
    order = []
    model.norm.register_forward_pre_hook(lambda *_, order=order: order.append("F"))
    model.norm.scale.register_hook(lambda _, order=order: order.append("B"))
    switches = {"enable": True, "accumulate_steps": 4, "schedule_mode": schedule}
    step = statically(model, optimizer, loader, pipeline=switches)
    assert "".join(order[:8]) == {"1F1B": "FFBFBFBB", "FThenB": "FFFFBBBB"}[schedule]

# Every rank gets the outputs, and an evaluation trains nothing.
tokens, labels = next(loader)
step.predict()
logits = paddle.to_tensor(step(tokens)["out0"])
step.eval()
llama.assert_same([step(tokens, labels), step(tokens, labels)], model.loss(logits, llama.batch(0)[1]).item())

# Merged halves of batches make the steps of whole ones, and half precision stays near.
model, optimizer, _ = built(mp=2)
step = dist.to_static(
    model, None, model.loss, optimizer, dist.Strategy({"gradient_merge": {"enable": True, "k_steps": 2}})
)
llama.assert_same([np.mean([step(*llama.batch(n, half, 2)) for half in (0, 1)]) for n in range(3)], WANTED)
model, optimizer, loader = built(mp=2)
step = dist.to_static(
    model, loader, model.loss, optimizer, dist.Strategy({"amp": {"enable": True, "dtype": "bfloat16"}})
)
assert 1e-4 < np.abs(np.subtract([step(*batch) for batch in loader], WANTED)).max() < 0.1


# An engine resumes under another layout, and replicates a model that is not sharded.
def engine(model, optimizer, *_, metrics=None):
    return auto.Engine(model, model.loss, optimizer, metrics)


first = engine(*built(pp=2))
losses = first.fit(SAMPLES, batch_size=llama.BATCH, steps_per_epoch=1, save_dir="saved", verbose=0).history[
    "loss"
]
second = engine(model := Logits(), llama.optimizer_of(model), metrics=paddle.metric.Accuracy())
second.load("saved/final")
losses += second.fit(SAMPLES[llama.BATCH :], batch_size=llama.BATCH, verbose=0).history["loss"]
llama.assert_same(losses, WANTED)
outputs = np.concatenate([x for (x,) in second.predict(SAMPLES[:7], batch_size=4, verbose=0)])
right = (outputs.argmax(-1) == [labels for _, labels in SAMPLES[:7]]).mean()
scores = second.evaluate([(x, y[:, None]) for x, y in SAMPLES[:7]], batch_size=4, verbose=0)
assert right > 0 and scores["acc"] == pytest.approx(right)

# An overflow on one stage skips the step on both.
model, optimizer, loader = built(pp=2)
scaler, before = dist.shard_scaler(paddle.amp.GradScaler()), model.blocks[rank].out.weight.numpy()
model.norm.scale.register_hook(lambda x: x * np.inf)
scaler.scale(model(next(loader)[0]).sum()).backward()
scaler.step(optimizer)
assert np.array_equal(model.blocks[rank].out.weight.numpy(), before)


# A rank loads only its share of the first rank's order, and all of a batch that has no equal shares.
class Numbers(paddle.io.Dataset):
    loaded = 0

    def __len__(self):
        return 11

    def __getitem__(self, index):
        self.loaded += 1
        return {"twice": np.array([2 * index]), "once": np.array([index])}


line, numbers = dist.ProcessMesh([0, 1], ["dp"]), Numbers()
np.random.seed(rank), paddle.seed(rank)
shared = paddle.io.DistributedBatchSampler(numbers, 4, shuffle=True)
for options in {"batch_size": 4, "shuffle": True}, {"batch_sampler": shared}:
    numbers.loaded, batches = 0, paddle.io.DataLoader(numbers, **options)
    batches = list(loader := dist.shard_dataloader(batches, line, ["once", "twice"], "dp"))
    assert len(loader) == 3 and numbers.loaded == 2 + 2 + 3 and list(batches[0]) == ["once", "twice"]
    assert sorted(n for batch in batches for (n,) in batch["once"].tolist()) == list(range(11))
own = paddle.io.DataLoader([(n + 2 * rank, n) for n in range(2)], batch_size=2)
((joined, plain),) = dist.shard_dataloader(own, line, None, 0, True, [[], [0]])
assert joined.tolist() == [0, 1, 2, 3] and not plain.is_dist()

# The other plans, on a layer that notes what it is given.
mesh = auto.create_mesh([("dp", 1), ("mp", 2)])


class Noting(nn.Layer):
    def forward(self, x):
        self.seen = x.shape, x.placements[1]
        return x


def doubling(mesh):
    return lambda layer, inputs, *outputs: 2 * (outputs or inputs)[0]


hooks = [dist.PrepareLayerInput(doubling), dist.PrepareLayerOutput(doubling)]
block = np.arange(48.0).reshape(2, 4, 6)
for plan, seen, placement, wanted in [
    (dist.SequenceParallelBegin(), ([2, 4, 6], Replicate()), Shard(0), block.swapaxes(0, 1)),
    (dist.SequenceParallelEnd(), ([4, 2, 6], Replicate()), Replicate(), block.swapaxes(0, 1)),
    (dist.SequenceParallelEnable(), ([4, 2, 6], Shard(0)), Replicate(), block),
    (dist.SequenceParallelDisable(), ([4, 2, 6], Replicate()), Shard(0), block),
    (dist.RowWiseParallel(is_input_parallel=False), ([2, 4, 6], Shard(2)), Shard(2), block),
    ([dist.RowWiseParallel(False), dist.ColWiseParallel(True)], ([2, 4, 6], Shard(2)), Replicate(), block),
    (hooks, ([2, 4, 6], Replicate()), Replicate(), 4 * block),
]:  # fmt: skip
    model, _ = dist.parallelize(
        nn.Sequential(Noting()), config={"mp_config": {"parallelize_plan": {"0": plan}}}
    )
    result = model(dist.shard_tensor(block, mesh, []))
    assert (model[0].seen, result.placements[1]) == (seen, placement) and np.array_equal(
        result.numpy(), wanted
    )

# Named points may cut a model into more parts than there are stages.
stages = dist.ProcessMesh([0, 1], ["pp"])
points = {"0": dist.SplitPoint.END, "[23]": dist.SplitPoint.BEGINNING}
model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(4)))
dist.parallelize(model, None, stages, {"pp_config": {"split_spec": points, "global_spec": "3"}})
assert [x.weight.process_mesh.process_ids for x in model] == [[0], [1], [0], [1]]
assert model(paddle.ones([1, 2])).process_mesh == stages
marked = nn.Linear(2, 2)
assert auto.shard_tensor(marked.weight, mesh, [None, "mp"]) is marked.weight and held(marked.weight) == 0.5

for where, wrong, problem in [
    (
        mesh,
        {"mp_config": {"parallelize_plan": {"0": dist.ColWiseParallel()}}},
        "in 0, 2 ranks cannot share axis 1",
    ),
    (
        stages,
        {"pp_config": {"split_spec": {"0|1": dist.SplitPoint.END}}},
        "2 stages cannot share the 3 parts",
    ),
    (stages, {"pp_config": {"split_spec": "layers"}}, "cannot share the 0 layers"),
    (mesh, {"pp_config": {"split_spec": "layers"}}, "needs an axis 'pp'"),
    (mesh, {"dp_config": {"offload": True}}, "but not offload"),
]:
    with pytest.raises((ValueError, NotImplementedError), match=problem):
        dist.parallelize(nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 2)), None, where, wrong)
with pytest.raises(ValueError, match="2 ranks cannot share batches of 3"):
    dist.shard_dataloader(paddle.io.DataLoader(numbers, batch_size=3), line, shard_dims="dp")
for switches, problem in [
    ({"pipeline": {"enable": True, "vpp_degree": 2}}, "does not have pipeline.vpp_degree"),
    ({"pipeline": {"enable": True, "schedule_mode": "ZBH1"}}, "schedule_mode"),
    ({"qat": {"enable": True}, "shardng": 1}, "does not have qat.enable, shardng"),
    ({"sharding": {"enable": True, "degree": 3}}, "degree is 3"),
]:
    with pytest.raises((ValueError, NotImplementedError), match=problem):
        dist.to_static(marked, None, nn.MSELoss(), llama.optimizer_of(marked), dist.Strategy(switches))
print("finished")
