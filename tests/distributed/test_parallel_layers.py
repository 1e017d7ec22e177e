"""What Paddle cannot run on one CPU of its parallel layers. `tests/parity/` has the rest."""

import numpy as np
import pytest
import scipy.special

from oarlock import paddle
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.fleet import meta_parallel as mp
from oarlock.paddle.distributed.fleet.layers import mpu
from oarlock.paddle.distributed.fleet.utils import recompute, sequence_parallel_utils as sp

tracker = mp.get_rng_state_tracker()


@pytest.fixture(autouse=True)
def one_rank(monkeypatch):
    monkeypatch.setattr(fleet, "fleet", fleet.Fleet())
    fleet.init(is_collective=True)
    mp.model_parallel_random_seed(3)
    yield
    tracker.reset()


def test_layers_need_init(monkeypatch):
    monkeypatch.setattr(fleet, "fleet", fleet.Fleet())
    with pytest.raises(AttributeError, match=r"fleet\.init"):
        mp.ColumnParallelLinear(2, 2)


@pytest.mark.parametrize("shape", [[2, 3], [2, 3, 1]])
def test_cross_entropy(shape):
    logits, labels = paddle.randn([2, 3, 5]).requires_grad_(), np.array([[0, 4, 9], [2, 2, 1]])
    losses = mp.ParallelCrossEntropy(ignore_index=9)(logits, paddle.to_tensor(labels).reshape(shape))
    losses.sum().backward()
    chances, chosen = scipy.special.softmax(logits.numpy(), -1), labels[..., None] == np.arange(5)
    np.testing.assert_allclose(losses.numpy(), -(np.log(chances) * chosen).sum(-1, keepdims=True), 1e-5)
    np.testing.assert_allclose(logits.grad.numpy(), (chances - chosen) * (labels != 9)[..., None], atol=1e-6)


def test_a_sequence_parallel_block_is_the_plain_one():
    up = sp.ColumnSequenceParallelLinear(4, 6, has_bias=True, gather_output=False)
    down = sp.RowSequenceParallelLinear(6, 4, input_is_parallel=True)
    up.bias.set_value(paddle.rand([6]))
    x = paddle.rand([3, 2, 4]).requires_grad_()
    found = sp.GatherOp.apply(down(up(sp.ScatterOp.apply(x)).tanh()))
    wanted = (x @ up.weight + up.bias).tanh() @ down.weight + down.bias
    leaves = [x, *up.parameters(), *down.parameters()]
    for a, b in zip(
        [found, *paddle.grad(found, leaves)], [wanted, *paddle.grad(wanted, leaves)], strict=True
    ):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-5)


def test_a_move_gives_a_copy_and_passes_the_gradient():
    older = paddle.distributed.collective
    for move in (
        sp.AllGatherOp.apply,
        sp.ReduceScatterOp.apply,
        older._c_identity,
        older._c_concat,
        older._c_split,
        older._mp_allreduce,
    ):
        x = paddle.to_tensor([[1.0, 2.0]], stop_gradient=False)
        y = move(x).scale_(3)
        y.sum().backward()
        assert (x.tolist(), y.tolist(), x.grad.tolist()) == ([[1, 2]], [[3, 6]], [[3, 3]])


def draw():
    return paddle.rand([4]).tolist()


def test_a_stream_goes_on_by_itself():
    tracker.add("own", 11)
    found = []
    for _ in range(2):
        found.append(draw())
        with tracker.rng_state("own"):
            found.append(draw())
    paddle.seed(3)
    assert found[::2] == [draw(), draw()]
    paddle.seed(11)
    assert found[1::2] == [draw(), draw()]


def test_streams_are_saved_and_restored(tmp_path):
    paddle.save(tracker.get_states_tracker(), str(tmp_path / "streams"))
    first, second = (mpu.dropout(paddle.ones([64]), rng_name="model_parallel_rng").tolist() for _ in range(2))
    tracker.set_states_tracker(paddle.load(str(tmp_path / "streams")))
    assert mpu.dropout(paddle.ones([64]), rng_name="model_parallel_rng").tolist() == first != second


def test_a_stream_has_a_name_and_a_seed_of_its_own():
    tracker.add("own", 11)
    for name, seed in ("own", 12), ("other", 11):
        with pytest.raises(ValueError, match="stream"):
            tracker.add(name, seed)
    with pytest.raises(ValueError, match="no stream named 'other'"), tracker.rng_state("other"):
        pass


def test_recompute_replays_the_streams():
    def dropped(x):
        return mpu.dropout(x, rng_name="model_parallel_rng").square()

    x = paddle.ones([64]).requires_grad_()
    y = recompute(dropped, x)
    dropped(x)
    before = tracker.get_states_tracker()
    y.sum().backward()
    assert x.grad.tolist() == (2 * y).tolist() and tracker.get_states_tracker() == before


def test_a_pipeline_recomputes_its_steps():
    calls, results = [], []
    steps = [
        paddle.nn.Linear(3, 3),
        lambda x: calls.append(1) or (x, x.tanh()),
        lambda pair: pair[0] * pair[1],
    ]
    for interval in 0, 2:
        calls.clear()
        model = mp.PipelineLayer(steps, num_stages=1, recompute_interval=interval)
        (gradient,) = paddle.grad(model(paddle.ones([2, 3])), steps[0].weight)
        results.append((len(calls), gradient.numpy()))
    assert [count for count, _ in results] == [1, 2]
    np.testing.assert_allclose(results[0][1], results[1][1], 1e-6)


@pytest.fixture
def on_xpu():
    """A device on which `GradScaler` scales."""
    before = paddle.get_device()
    paddle.set_device("xpu")
    yield
    paddle.set_device(before)


@pytest.mark.filterwarnings("error:GradScaler")
def test_a_pipeline_takes_tuples_and_dicts_and_a_scaler(on_xpu):
    layer, x = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(1), False), paddle.to_tensor([[3.0]])
    steps, batch = [lambda given: given["a"][0] + given["a"][1], layer], [{"a": (x, [x * 2])}, None]
    model = fleet.distributed_model(mp.PipelineLayer(steps, 1))
    assert [y.item() for y in model.eval_batch(batch)] == [9] and not layer.training
    with pytest.raises(ValueError, match="loss_fn"):
        model.eval_batch(batch, compute_loss=True)
    model = fleet.distributed_model(mp.PipelineLayer(steps, 1, loss_fn=[None, lambda y, _: y.sum()]))
    optimizer, scaler = paddle.optimizer.SGD(1.0, model.parameters()), paddle.amp.GradScaler()
    assert model.train_batch(batch, optimizer, scaler=scaler, loss_fn_idx=1).item() == 9
    assert layer.weight.item() == -8 and layer.training


def test_a_topology_gives_paddles_answers():
    grid = fleet.CommunicateTopology(["a", "b", "c"], [2, 2, 2])
    assert grid.get_coord(3)._asdict() == {"a": 0, "b": 1, "c": 1} and grid.get_rank(a=1, b=0, c=1) == 5
    assert grid.get_comm_list("b") == [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert grid.get_fused_ranks(["a", "c"]) == [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert grid.get_axis_list("b", 1) == [2, 3, 6, 7] and grid.get_rank_from_stage(3, a=1) == 7


def test_a_strategy_refuses_what_it_does_not_know():
    strategy = fleet.DistributedStrategy()
    with pytest.raises(ValueError, match="no option 'tp_degree'"):
        strategy.hybrid_configs = {"tp_degree": 2}
    strategy.hybrid_configs = {"order": ["dp", "tp"]}
    with pytest.raises(ValueError, match="order"):
        fleet.init(is_collective=True, strategy=strategy)


def test_two_ranks_share_layers(on_ranks):
    on_ranks(2, "parallel_layers")


def test_four_ranks_combine_layouts(on_ranks):
    on_ranks(4, "combined_layouts")
