"""What Paddle can run on one CPU of its parallel layers and fused functions."""

import paddle
from kit import compare, fixed, x
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel as mp
from paddle.distributed.fleet.layers import mpu
from paddle.distributed.fleet.utils import sequence_parallel_utils as sp

fused = paddle.incubate.nn.functional

strategy = fleet.DistributedStrategy()
strategy.pipeline_configs = {"accumulate_steps": 3, "micro_batch_size": 2}
fleet.init(is_collective=True, strategy=strategy)
paddle.distributed.ParallelEnv._device_id = 0  # Paddle's PipelineLayer reads it, and only GPU builds set it


def facts(layer, *names):
    """Attributes, and what programs read of the parameters."""
    kinds = [
        (p.name.rpartition(".")[0].rpartition("_")[0], p.name[-3:], p.is_distributed)
        for p in layer.parameters()
    ]
    return [kinds, layer.is_mp, layer.world_size, *(getattr(layer, name) for name in names)]


def steps():
    return [
        mp.SharedLayerDesc("table", paddle.nn.Embedding, None, "weight", 5, 4),
        mp.LayerDesc(paddle.nn.Linear, 4, out_features=3),
        lambda x: (x, paddle.tanh(x)),
        lambda pair: pair[0] * pair[1],
        paddle.nn.Linear(3, 4),
        mp.SharedLayerDesc("table", paddle.nn.Embedding, lambda table, x: x @ table.weight.T, "weight", 5, 4),
    ]


def pipeline():
    layers = [mp.LayerDesc(paddle.nn.Linear, 4, 3), paddle.tanh, mp.LayerDesc(paddle.nn.Linear, 3, 1)]
    return fleet.distributed_model(fixed(mp.PipelineLayer(layers, 1, loss_fn=paddle.nn.MSELoss())))


def trained(batches, **options):
    model, schedule = pipeline(), paddle.optimizer.lr.ExponentialDecay(0.1, 0.5)
    optimizer = fleet.distributed_optimizer(paddle.optimizer.SGD(schedule, model.parameters()))
    return [model.train_batch(batch, optimizer, schedule, **options) for batch in batches]


def batch(rows):
    return [x(rows, 4, grad=False), x(rows, 1, grad=False)]


def marked(parameter):
    before = sp.is_sequence_parallel_parameter(parameter)
    sp.mark_as_sequence_parallel_parameter(parameter)
    return before, sp.is_sequence_parallel_parameter(parameter)


def seeded(seed):
    mpu.model_parallel_random_seed(seed)
    tracker = mp.get_rng_state_tracker()
    return (
        list(tracker.get_states_tracker()),
        sorted(tracker.seeds_),
        paddle.get_rng_state()[0].current_seed(),
    )


compare("""
    fixed(mp.ColumnParallelLinear(4, 6))(x(2, 3, 4))
    fixed(mp.ColumnParallelLinear(4, 6, has_bias=True, gather_output=False))(x(3, 4))
    fixed(mp.RowParallelLinear(4, 6))(x(2, 3, 4))
    fixed(mp.RowParallelLinear(4, 6, has_bias=False, input_is_parallel=True))(x(3, 4))
    fixed(sp.RowSequenceParallelLinear(4, 6, input_is_parallel=True))(x(2, 3, 4))
    fixed(mp.VocabParallelEmbedding(5, 3))(ints(2, 4))
    mp.ColumnParallelLinear(2, 3, nn.initializer.Constant(2.0), True).state_dict()
    facts(mp.ColumnParallelLinear(4, 6, has_bias=True), "gather_output", "output_size_per_partition")
    facts(mp.RowParallelLinear(4, 6), "in_features", "out_features", "input_size_per_partition", "rank")
    facts(sp.RowSequenceParallelLinear(4, 6, input_is_parallel=True), "input_is_parallel")
    facts(mp.VocabParallelEmbedding(5, 3), "num_embeddings", "origin_num_embeddings", "vocab_start_index")
    marked(nn.Linear(1, 1).weight)
    seeded(7)
    fixed(mp.PipelineLayer(steps(), num_stages=1))(ints(2, 3))
    fixed(mp.PipelineLayer(steps(), topology=fleet.get_hybrid_communicate_group().topology()))(ints(3))
    list(mp.PipelineLayer(steps(), num_stages=1).state_dict())
    mp.PipelineLayer(steps(), num_stages=1).segment_parts
    mp.PipelineLayer(steps(), num_stages=1).get_stage_from_index(3)
    raises(lambda: mp.PipelineLayer(steps())), raises(lambda: mp.PipelineLayer(steps(), num_stages=2))
    raises(lambda: mp.LayerDesc(paddle.tanh))
    list(pipeline().state_dict()), pipeline()(x(5, 4))
    pipeline().eval_batch(batch(6), compute_loss=True), pipeline().eval_batch(batch(6))
    trained([batch(6), batch(6)])
    trained([batch(6)], return_micro_batch_loss=True)
    trained([iter([batch(2), batch(2), batch(2)])])
    trained([[list(parts) for parts in zip(batch(2), batch(2), batch(2))]])
    raises(lambda: trained([batch(5)]))
    fused.swiglu(x(2, 6)), fused.swiglu(x(2, 3), x(2, 3))
    fused.fused_matmul_bias(x(2, 3, 4), x(4, 5)), fused.fused_matmul_bias(x(4, 3), x(5, 4), None, True, True)
    fused.fused_dropout_add(x(2, 3), x(2, 3), 0.25, False, "downscale_in_infer")
    paddle.incubate.softmax_mask_fuse(x(2, 2, 8, 32), x(2, 1, 8, 32, grad=False))
    dict(fixed(paddle.incubate.nn.FusedLinear(4, 6, transpose_weight=True)).named_parameters())
""")

# Paddle has no gradients of these on a CPU.
with paddle.no_grad():
    compare("""
        fused.fused_rms_norm(x(2, 3, 16), x(16), None, 1e-5, 2)[0]
        fused.fused_rms_norm(x(2, 3, 16), x(16), x(16), 0.1, 2, x(16), x(2, 3, 16))
        fused.fused_rms_norm(x(2, 4, 8), x(32), None, 1e-5, 1)[0]
        fused.fused_layer_norm(x(2, 3, 16), x(16), x(16), 1e-5, begin_norm_axis=2)[0]
        fused.fused_layer_norm(x(2, 3, 16), x(16), x(16), 0.1, 0.5, 2, x(16), x(2, 3, 16))[:2]
        fused.fused_layer_norm(x(2, 3, 16), None, None, 1e-5, 0.5, 2, x(16), x(2, 3, 16))[0]
    """)
