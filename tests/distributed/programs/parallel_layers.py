"""Two ranks share layers and a Llama, and get what one process does."""

import llama
import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel as mp
from paddle.distributed.fleet.layers import mpu
from paddle.distributed.fleet.utils import mix_precision_utils, recompute, sequence_parallel_utils as sp

from oarlock.distributed import communicator

rank = dist.get_rank()


def given(*shape):
    return paddle.to_tensor(
        np.random.RandomState(len(shape)).normal(size=shape), "float32", stop_gradient=False
    )


def own(whole, axis):
    return whole.chunk(2, axis)[rank]


def close(found, wanted):
    np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-5)


def of_both(x):
    dist.all_gather(found := [], x.detach())
    return [part.tolist() for part in found]


def bad_layouts_fail_on_every_rank():
    with pytest.raises(ValueError, match="2 ranks cannot be arranged as mp_degree=3"):
        llama.arrange(mp=3)
    with pytest.raises(ValueError, match="dp_degree=2 times mp_degree=2"):
        llama.arrange(dp=2, mp=2)
    with pytest.raises(RuntimeError, match=r"disagree.*mp_degree=2.*mp_degree=3"):
        llama.arrange(mp=2 + rank)
    llama.arrange(mp=2)
    for layer in mp.ColumnParallelLinear, mp.RowParallelLinear, mp.VocabParallelEmbedding:
        with pytest.raises(ValueError, match="is 3, which 2 ranks cannot share"):
            layer(3, 3)
    with pytest.raises(ValueError, match="3"):
        sp.ScatterOp.apply(given(3, 2))


def linear_layers_take_and_give_whole_tensors():
    for kind, axis in (mp.ColumnParallelLinear, 1), (mp.RowParallelLinear, 0):
        cut, plain, x = kind(4, 6, has_bias=True), paddle.nn.Linear(4, 6), given(3, 4)
        first, second = of_both(cut.weight)
        assert first != second and (cut.weight.is_distributed, cut.weight.split_axis) == (True, axis)
        for layer in cut, plain:
            llama.seeded(layer, "linear")
        found, wanted = (
            [y := layer(x), *paddle.grad(y.sin(), [x, layer.weight, layer.bias])] for layer in (cut, plain)
        )
        wanted[2:] = own(wanted[2], axis), own(wanted[3], 0) if axis else wanted[3]
        for pair in zip(found, wanted, strict=True):
            close(*pair)
        weight, bias = cut.sharded_state_dict("a.").values()
        assert (weight.key, tuple(weight.global_shape), tuple(bias.global_shape)) == (
            "a.weight",
            (4, 6),
            (6,),
        )
        assert tuple(weight.global_offset) == ((0, 3 * rank) if axis else (2 * rank, 0))


def cross_entropy_has_its_own_classes():
    logits, labels = given(2, 3, 6) * 100, paddle.to_tensor([[0, 5, -100], [2, 3, 1]])
    wanted, chances = paddle.nn.functional.softmax_with_cross_entropy(logits, labels, return_softmax=True)
    piece = own(logits, -1)
    found = mp.ParallelCrossEntropy()(piece, labels)
    close(found / 100, wanted / 100)
    close(paddle.grad(found, piece)[0], own(paddle.grad(wanted, logits)[0], -1))
    _, softmax = dist.collective._c_softmax_with_cross_entropy(piece, labels[..., None], return_softmax=True)
    close(softmax, own(chances, -1))
    with pytest.raises(IndexError, match="from 0 to 5, not 6"):
        mp.ParallelCrossEntropy()(piece, labels.abs() % 100 + 1).numpy()
    with pytest.raises(IndexError, match="from 0 to 3, not 4"):
        mp.VocabParallelEmbedding(4, 2)(paddle.to_tensor([4])).numpy()


def full_gives_every_rank_the_whole_weights():
    wanted = {key: x.tolist() for key, x in llama.Llama().state_dict().items()}
    assert {key: x.tolist() for key, x in llama.Llama("tensor").full()} == wanted


def a_gathered_sequence_is_differentiated_once():
    x = given(4, 2)
    y = sp.GatherOp.apply(sp.ScatterOp.apply(x).square())
    close(y, x.square())
    close(paddle.grad(y, x)[0], 2 * x)


def only_the_trackers_numbers_differ():
    paddle.seed(rank)
    llama.arrange(mp=2)
    x = paddle.ones([64]).requires_grad_()
    first, second = of_both(mpu.dropout(x))
    assert first == second
    y = recompute(lambda x: mpu.dropout(x, rng_name="model_parallel_rng").square(), x)
    first, second = of_both(y)
    assert first != second
    close(paddle.grad(y, x)[0], 2 * y)


def the_wrapper_shares_whole_weights_and_inputs():
    paddle.seed(rank)
    layers = paddle.nn.Sequential(paddle.nn.Linear(2, 2), mp.ColumnParallelLinear(2, 2))
    piece = layers[1].weight.tolist()
    first, second = of_both(fleet.distributed_model(layers)(paddle.rand([1, 2])))
    assert first == second and layers[1].weight.tolist() == piece


def an_overflow_on_one_rank_skips_the_step_on_both():
    layer = mp.ColumnParallelLinear(1, 2, paddle.nn.initializer.Constant(1), gather_output=False)
    optimizer = fleet.distributed_optimizer(paddle.optimizer.SGD(0.25, layer.parameters()))
    with pytest.MonkeyPatch.context() as patch:  # scaling is off where float16 gains nothing
        patch.setattr("oarlock.paddle.amp.grad_scaler.has_effect", lambda *_: True)
        scaler, seen = fleet.distributed_scaler(paddle.amp.GradScaler(init_loss_scaling=8)), []
    for factor in [1, np.inf][rank], 1:
        scaler.scale(layer(paddle.ones([1, 1])).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        seen.append((layer.weight.item(), scaler._scale.item()))
    assert seen == [(1, 4), (0.75, 4)]


def a_rank_without_gradients_takes_part_in_clipping():
    layer = mp.ColumnParallelLinear(1, 2, paddle.nn.initializer.Constant(1))
    clip = paddle.nn.ClipGradByGlobalNorm(0.5)
    optimizer = paddle.optimizer.SGD(1, [{"params": layer.parameters(), "grad_clip": clip}])
    layer.weight.grad = paddle.full([1, 1], 3.0) if rank else None
    fleet.distributed_optimizer(optimizer).step()
    assert layer.weight.item() == pytest.approx([1, 0.5][rank])


def copies_of_a_bias_stay_equal():
    for mode, wanted in ("broadcast", -1), ("average", -1.5):
        strategy, layer = fleet.DistributedStrategy(), mp.RowParallelLinear(2, 1)
        strategy.hybrid_configs = {"mp_configs": {"sync_mode": mode}}
        layer.bias.grad = paddle.full([1], 1.0 + rank)
        fleet.distributed_optimizer(paddle.optimizer.SGD(1, layer.parameters()), strategy).step()
        assert layer.bias.item() == wanted


def a_step_sends_what_theory_says():
    """An all-reduce between two ranks sends the tensor once, and each half of one sends half of it."""
    activation = llama.BATCH * llama.LENGTH * llama.WIDTH * 4
    for cut, all_reduces in ("tensor", 2 * 4 + 2), ("sequence", 2 * 4 + 2.5):
        model, batch = llama.Llama(cut), llama.batch(0)
        paddle.device.synchronize()
        before = communicator.bytes_sent()
        model(*batch).backward()
        paddle.device.synchronize()
        # The rest is three numbers a token for the loss, a few small gradients, and the ranks' agreement.
        assert 0 < communicator.bytes_sent() - before - all_reduces * activation < 0.6 * activation


def segments_add_their_gradients():
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"sep_degree": 2}
    fleet.init(is_collective=True, strategy=strategy)
    layer = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(rank), False)
    (loss := fleet.distributed_model(layer)(paddle.full([1, 1], 1.0 + rank))).backward()
    fleet.distributed_optimizer(paddle.optimizer.SGD(1, layer.parameters())).minimize(loss)
    assert layer.weight.item() == -3


def with_master_gradients(model):
    mix_precision_utils.MixPrecisionLayer(model)
    optimizer = mix_precision_utils.MixPrecisionOptimizer(llama.optimizer_of(model))
    return llama.trained(fleet.distributed_model(model), fleet.distributed_optimizer(optimizer))


def a_llama_trains_as_in_one_process():
    wanted = llama.one_process()
    llama.arrange(dp=2)
    llama.assert_same(llama.under_fleet(llama.Llama("tensor")), wanted)
    llama.assert_same(with_master_gradients(llama.Llama()), wanted)
    llama.arrange(mp=2)
    llama.assert_same(llama.under_fleet(llama.Llama("tensor")), wanted)
    sp.register_sequence_parallel_allreduce_hooks(model := llama.Llama("sequence"), 1, False)  # a second time
    llama.assert_same(llama.under_fleet(model), wanted)
    llama.assert_same(with_master_gradients(llama.Llama("sequence", recomputes=True)), wanted)


bad_layouts_fail_on_every_rank()
linear_layers_take_and_give_whole_tensors()
cross_entropy_has_its_own_classes()
full_gives_every_rank_the_whole_weights()
a_gathered_sequence_is_differentiated_once()
only_the_trackers_numbers_differ()
the_wrapper_shares_whole_weights_and_inputs()
an_overflow_on_one_rank_skips_the_step_on_both()
a_rank_without_gradients_takes_part_in_clipping()
copies_of_a_bias_stay_equal()
a_step_sends_what_theory_says()
segments_add_their_gradients()
a_llama_trains_as_in_one_process()
print("finished")
