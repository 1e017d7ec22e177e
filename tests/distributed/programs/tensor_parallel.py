"""`MESH|plain FIRST_STEP LAST_STEP FOLDER`: trains a transformer block, and prints its losses."""

import json
import sys

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed import Replicate, Shard

shape, first, last, folder = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
for _ in range(first):
    nn.Linear(1, 1)  # so that generated names differ from those in the checkpoint
paddle.seed(first)
block = nn.TransformerEncoderLayer(16, 4, 26, dropout=0.0, activation="gelu")
model = nn.Sequential(nn.Embedding(11, 16), block, nn.Linear(16, 11))


def split(name, layer, mesh):
    axis = {"q_proj": 1, "k_proj": 1, "v_proj": 1, "linear1": 1, "out_proj": 0, "linear2": 0, "0": 0, "2": 1}
    if (kind := name.rpartition(".")[2]) in axis:
        layer.weight = dist.shard_tensor(layer.weight, mesh, [Replicate(), Shard(axis[kind])])
        if axis[kind]:
            layer.bias = dist.shard_tensor(layer.bias, mesh, [Replicate(), Shard(0)])


if shape != "plain":
    mesh = dist.ProcessMesh(np.arange(dist.get_world_size()).reshape([int(n) for n in shape.split("x")]))
    dist.shard_layer(model, mesh, split, lambda inputs, mesh: dist.shard_tensor(inputs[0], mesh, [Shard(0)]))
rate = paddle.optimizer.lr.ExponentialDecay(0.02, 0.9)
clip = nn.ClipGradByGlobalNorm(0.5)
optimizer = paddle.optimizer.AdamW(rate, epsilon=1e-5, parameters=model.parameters(), grad_clip=clip)
if shape != "plain":
    dist.shard_optimizer(optimizer)


def state():
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": last}


if first:
    dist.load_state_dict(loaded := state(), folder)
    assert loaded["step"] == first
    optimizer.set_state_dict(loaded["optimizer"])
losses = []
for step in range(first, last):
    tokens = paddle.to_tensor(np.random.default_rng(step).integers(0, 11, (6, 5)))
    loss = nn.functional.cross_entropy(model(tokens), (tokens + 1) % 11)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    rate.step()
    losses.append(loss.item())
if shape != "plain":
    moment = optimizer.state_dict()[f"{block.linear1.weight.name}_moment1_0"]
    assert moment.placements == block.linear1.weight.placements == [Replicate(), Shard(1)]
if not first:
    dist.save_state_dict(state(), folder)
print("finished", json.dumps(losses))
