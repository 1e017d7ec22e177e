"""Each rank has whole parallel layers, and a group of several ranks is refused."""

import paddle
import pytest
from paddle.distributed import fleet
from paddle.distributed.fleet import meta_parallel as mp
from paddle.distributed.fleet.layers.mpu import mp_ops

strategy = fleet.DistributedStrategy()
strategy.pipeline_configs = {"accumulate_steps": 2}
fleet.init(is_collective=True, strategy=strategy)
layer = mp.ColumnParallelLinear(2, 4)
fleet.distributed_model(layer)(paddle.full([1, 2], float(fleet.worker_index()))).sum().backward()
assert layer.weight.grad.tolist() == [[0.5] * 4] * 2

head = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(0), False)
pipeline = fleet.distributed_model(mp.PipelineLayer([head], 1, loss_fn=lambda y, _: y.sum()))
rows = paddle.to_tensor([[1.0], [2.0]]) + 2 * fleet.worker_index()
pipeline.train_batch([rows, None], paddle.optimizer.SGD(1.0, pipeline.parameters()))
assert head.weight.item() == -2.5

everyone = fleet.get_hybrid_communicate_group().get_data_parallel_group()
for shared in (
    lambda: mp.RowParallelLinear(2, 4, mp_group=everyone),
    lambda: mp.ParallelCrossEntropy(everyone),
    lambda: mp_ops._c_concat(paddle.ones([2])),
    lambda: mp.PipelineLayer([layer, paddle.tanh], num_stages=2),
):
    with pytest.raises(NotImplementedError, match="one"):
        shared()
print("finished")
