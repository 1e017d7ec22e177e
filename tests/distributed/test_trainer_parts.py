"""What trainers of language models take from `fleet` and its neighbours, on one rank."""

import gc
import random

import numpy as np

from oarlock import paddle
from oarlock.paddle.amp.auto_cast import amp_global_state, amp_state
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.fleet.meta_optimizers.dygraph_optimizer import (
    DygraphShardingOptimizer,
    HybridParallelOptimizer,
)
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_optimizer_stage2 import (
    GroupShardedOptimizerStage2,
)
from oarlock.paddle.distributed.fleet.recompute.recompute import switch_rng_state_tracker
from oarlock.paddle.distributed.fleet.utils import hybrid_parallel_util, mix_precision_utils, timer_helper
from oarlock.paddle.incubate.tensor import manipulation


def layer_of_ones():
    return paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(1), bias_attr=False)


def test_master_gradients_add_up_in_float32():
    layer = layer_of_ones().to(dtype="bfloat16")
    mix_precision_utils.MixPrecisionLayer(layer, "bfloat16")
    gc.collect()
    optimizer = mix_precision_utils.MixPrecisionOptimizer(paddle.optimizer.SGD(1, layer.parameters()))
    for number in 256, 1, -256:  # in bfloat16 the 1 would be lost
        layer(paddle.full([1, 1], number, "bfloat16")).sum().backward()
    assert layer.weight.grad is None and layer.weight.main_grad.dtype == paddle.float32
    optimizer.step()
    assert layer.weight.main_grad.item() == 1 and layer.weight.item() == 0
    optimizer.clear_grad()
    assert layer.weight.main_grad.item() == 0


def test_wrapped_optimizers_step_on_one_rank(monkeypatch):
    monkeypatch.setattr(fleet, "fleet", fleet.Fleet())
    fleet.init(is_collective=True, strategy=(strategy := fleet.DistributedStrategy()))
    layer, groups = layer_of_ones(), fleet.fleet.get_hybrid_communicate_group()
    inner = paddle.optimizer.SGD(0.25, layer.parameters())
    optimizer = HybridParallelOptimizer(DygraphShardingOptimizer(inner, groups), groups, strategy)
    layer(paddle.ones([1, 1])).sum().backward()
    optimizer.step()
    assert layer.weight.item() == 0.75
    wrappers = HybridParallelOptimizer, DygraphShardingOptimizer
    assert hybrid_parallel_util.unwrap_optimizer(optimizer, wrappers) is inner
    assert GroupShardedOptimizerStage2(layer.parameters(), inner).get_lr() == 0.25


def test_a_numbered_hook_is_taken_off():
    x = paddle.to_tensor(1.0, stop_gradient=False)
    number = x._register_grad_hook(lambda gradient: gradient * 10)
    (x * 2).backward()
    assert x._remove_grad_hook(number) and not x._remove_grad_hook(number)
    (x * 2).backward()
    assert x.grad.item() == 22


def test_random_states_are_switched_and_put_back():
    def states():
        streams = fleet.meta_parallel.get_rng_state_tracker().get_states_tracker()
        return paddle.get_rng_state(), streams, np.random.get_state(), random.getstate()

    def drawn():
        return paddle.rand([1]).item(), np.random.rand(), random.random()

    start, first, middle, second = states(), drawn(), states(), drawn()
    with switch_rng_state_tracker(*middle):
        with switch_rng_state_tracker(*start):
            assert drawn() == first
        assert drawn() == second


def test_a_timer_adds_up_its_stretches(monkeypatch):
    monkeypatch.setattr(timer_helper, "_now", iter([0, 1, 10, 12]).__next__)
    timers = timer_helper.Timers()
    for _ in range(2):
        timers("step").start()
        timers("step").stop()
    assert [timers("step").elapsed(), timers("step").elapsed()] == [3, 0]


def test_the_state_of_auto_cast(monkeypatch):
    monkeypatch.setattr("oarlock.devices.cpu.device.Cpu.gains_from", lambda *_: True)
    assert amp_state() is None and amp_global_state().amp_dtype == "float32"
    with paddle.amp.auto_cast(dtype="bfloat16", level="O2"):
        assert amp_state()["level"] == "O2" and amp_global_state().amp_dtype == "bfloat16"


def test_a_layer_stays_in_float32_and_an_overflow_of_master_gradients_is_seen(monkeypatch):
    monkeypatch.setattr("oarlock.devices.cpu.device.Cpu.gains_from", lambda *_: True)
    net = paddle.nn.LayerList([layer_of_ones(), gate := layer_of_ones()])
    gate._cast_to_low_precision = False
    mix_precision_utils.MixPrecisionLayer(paddle.amp.decorate(net, level="O2"))
    assert [x.dtype for x in net.parameters()] == [paddle.float16, paddle.float32]
    optimizer = mix_precision_utils.MixPrecisionOptimizer(paddle.optimizer.SGD(0.25, net.parameters()))
    scaler, seen = paddle.amp.GradScaler(init_loss_scaling=8), []
    for number in np.inf, 1:
        scaler.scale(gate(paddle.full([1, 1], number)).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        seen.append((scaler._cache_found_inf, gate.weight.item()))
    assert seen == [(True, 1), (False, 0.75)]


def test_a_stretch_is_offloaded():
    target, loader = paddle.zeros([4]), manipulation.create_async_load()
    manipulation.async_offload_with_offset(paddle.arange(5.0), target, 3, 1, 2, loader).wait()
    assert target.tolist() == [0, 3, 4, 0]
