"""A small Llama for every layout, with weights that follow from their names, and its training.

`cut` is None for plain layers, or "tensor" or "sequence" for those that the model-parallel group shares.
"""

import zlib

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel as mp
from paddle.distributed.fleet.utils import recompute, sequence_parallel_utils as sp

WORDS, WIDTH, HEAD, INNER, LENGTH, BATCH, STEPS = 32, 16, 4, 24, 6, 8, 3
CLIP = 0.5  # below the norm of every step, as `one_process` checks
TOKENS = np.random.RandomState(0).randint(0, WORDS, (STEPS, BATCH, LENGTH + 1))


def arrange(dp=-1, mp=1, pp=1, sharding=1, **pipeline_configs):
    """`fleet.init`, which a job may call again for another layout. It gives the groups."""
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"dp_degree": dp, "mp_degree": mp, "pp_degree": pp, "sharding_degree": sharding}
    strategy.pipeline_configs = pipeline_configs
    fleet.init(is_collective=True, strategy=strategy)
    return fleet.get_hybrid_communicate_group()


def seeded(layer, name):
    for key, x in layer.named_parameters():
        shape, rank, count = list(x.shape), 0, 1
        axis = x.split_axis if x.is_distributed else 0
        if x.is_distributed:
            group = fleet.get_hybrid_communicate_group().get_model_parallel_group()
            rank, count = group.rank, group.nranks
        shape[axis] *= count
        whole = np.random.RandomState(zlib.crc32(f"{name}.{key}".encode())).normal(0, 0.3, shape)
        x.set_value(np.split(whole + (key.endswith("scale")), count, axis)[rank].astype("float32"))


def columns(cut, inputs, outputs):
    kind = {"tensor": mp.ColumnParallelLinear, "sequence": sp.ColumnSequenceParallelLinear}.get(cut)
    return kind(inputs, outputs, has_bias=True, gather_output=False) if cut else nn.Linear(inputs, outputs)


def rows(cut, inputs, outputs):
    kind = {"tensor": mp.RowParallelLinear, "sequence": sp.RowSequenceParallelLinear}.get(cut)
    return kind(inputs, outputs, input_is_parallel=True) if cut else nn.Linear(inputs, outputs)


class Norm(nn.Layer):
    def __init__(self, cut):
        super().__init__()
        self.scale = self.create_parameter([WIDTH])
        if cut == "sequence":
            sp.mark_as_sequence_parallel_parameter(self.scale)

    def forward(self, x):
        return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * self.scale


def rotated(x):
    angles = np.outer(np.arange(LENGTH), 100 ** -np.linspace(0, 1, HEAD // 2, endpoint=False))
    cos, sin = (paddle.to_tensor(f(angles)[:, None], x.dtype) for f in (np.cos, np.sin))
    first, second = x.chunk(2, -1)
    return paddle.concat([first * cos - second * sin, second * cos + first * sin], -1)


class Embedding(nn.Layer):
    """`[batch, length]` tokens become `[length, batch, width]`."""

    def __init__(self, cut=None):
        super().__init__()
        self.cut, self.table = cut, (mp.VocabParallelEmbedding if cut else nn.Embedding)(WORDS, WIDTH)
        seeded(self, "embedding")

    @property
    def weight(self):
        return self.table.weight

    def forward(self, tokens):
        x = self.table(tokens.T)
        return sp.ScatterOp.apply(x) if self.cut == "sequence" else x

    def logits(self, x):
        """The head, which has the same weight. It gives this rank's words, as `[batch, length, words]`."""
        if self.cut:
            group = self.table.model_parallel_group
            sequence = self.cut == "sequence"
            x = sp.AllGatherOp.apply(x) if sequence else paddle.distributed.collective._c_identity(x, group)
        return (x @ self.weight.T).transpose([1, 0, 2])


class Block(nn.Layer):
    def __init__(self, number, cut=None):
        super().__init__()
        self.first_norm, self.second_norm = Norm(cut), Norm(cut)
        self.qkv, self.out = columns(cut, WIDTH, 3 * WIDTH), rows(cut, WIDTH, WIDTH)
        self.gate_and_up, self.down = columns(cut, WIDTH, 2 * INNER), rows(cut, INNER, WIDTH)
        self.qkv.bias = None  # the keys' has no gradient but rounding, which Adam would magnify
        seeded(self, f"block{number}")

    def forward(self, x):
        heads = self.qkv(self.first_norm(x)).unflatten(-1, [-1, 3 * HEAD]).transpose([1, 0, 2, 3])
        q, k, v = heads.chunk(3, -1)
        mixed = F.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
        x = x + self.out(mixed.transpose([1, 0, 2, 3]).flatten(2))
        gate, up = self.gate_and_up(self.second_norm(x)).unflatten(-1, [-1, 2]).unbind(-1)
        return x + self.down(F.silu(gate) * up)


class LastNorm(Norm):
    def __init__(self, cut=None):
        super().__init__(cut)
        seeded(self, "norm")


class Loss(nn.Layer):
    def __init__(self, cut=None):
        super().__init__()
        self.each = mp.ParallelCrossEntropy() if cut else nn.CrossEntropyLoss(reduction="none")

    def forward(self, logits, labels):
        return self.each(logits, labels).mean()


class Llama(nn.Layer):
    def __init__(self, cut=None, blocks=2, recomputes=False):
        super().__init__()
        self.embedding, self.blocks = Embedding(cut), nn.LayerList([Block(n, cut) for n in range(blocks)])
        self.norm, self.loss, self.recomputes = LastNorm(cut), Loss(cut), recomputes
        if cut == "sequence":
            sp.register_sequence_parallel_allreduce_hooks(self, 1, False)

    def forward(self, tokens, labels):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = recompute(block, x) if self.recomputes else block(x)
        return self.loss(self.embedding.logits(self.norm(x)), labels)


def pipeline(cut=None, blocks=2, **options):
    """The same model as a `PipelineLayer`, whose first and last stages share the embedding."""
    steps = [
        mp.SharedLayerDesc("embedding", Embedding, None, "weight", cut),
        *(mp.LayerDesc(Block, n, cut) for n in range(blocks)),
        mp.LayerDesc(LastNorm, cut),
        mp.SharedLayerDesc("embedding", Embedding, Embedding.logits, "weight", cut),
    ]
    topology = fleet.get_hybrid_communicate_group().topology()
    model = mp.PipelineLayer(steps, topology=topology, loss_fn=Loss(cut), **options)
    if cut == "sequence":
        sp.register_sequence_parallel_allreduce_hooks(model, 1, False)
    return model


def optimizer_of(model):
    """With so large an epsilon, Adam's steps depend on the gradients' scale, and so on the clipping."""
    clip = nn.ClipGradByGlobalNorm(CLIP)
    return paddle.optimizer.AdamW(0.05, epsilon=0.01, parameters=model.parameters(), grad_clip=clip)


def batch(step, share=0, shares=1):
    tokens = paddle.to_tensor(np.split(TOKENS[step], shares)[share])
    return [tokens[:, :-1], tokens[:, 1:]]


def one_process(blocks=2):
    """The losses of plain layers on whole batches."""
    model, losses = Llama(blocks=blocks), []
    optimizer = optimizer_of(model)
    for step in range(STEPS):
        (loss := model(*batch(step))).backward()
        assert np.sqrt(sum(np.square(x.grad.numpy()).sum() for x in model.parameters())) > 2 * CLIP
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return losses


def trained(model, optimizer, steps=range(STEPS)):
    """The losses of the whole batches, for a model and an optimizer that are wrapped for `fleet`'s layout."""
    _, replicas = fleet.get_hybrid_communicate_group().create_fuse_group(["data", "sharding"])
    losses = []
    for step in steps:
        own = batch(step, replicas.rank, replicas.nranks)
        if hasattr(model, "train_batch"):
            loss = model.train_batch(own, optimizer)
        else:
            (loss := model(*own)).backward()
            optimizer.step()
            optimizer.clear_grad()
        paddle.distributed.all_reduce(total := loss.detach().clone(), group=replicas)
        losses.append(total.item() / replicas.nranks)
    return losses


def under_fleet(model):
    return trained(fleet.distributed_model(model), fleet.distributed_optimizer(optimizer_of(model)))


def assert_same(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-4)
