"""XLA's own collectives between ranks on its host platform, against the same calls over MPI on the CPU."""

import contextlib
import sys

import jax
import numpy as np
import paddle
import paddle.distributed as dist
import pytest

from oarlock.devices.xla import buckets, client, link
from oarlock.distributed import collectives, communicator
from oarlock.distributed.flights import Flight
from oarlock.graph import dtypes
from oarlock.ops import collectives as ops
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of

rank, count = dist.get_rank(), dist.get_world_size()
everyone, rng = (*range(count),), np.random.default_rng(rank)
programs, moved = [], []


def spy(module, name, note):
    def noting(*arguments):
        note(arguments[0], result := function(*arguments))
        return result

    function = getattr(module, name)
    setattr(module, name, noting)


spy(link, "lower", lambda op, lowered: programs.append(lowered.as_text()))
spy(client, "upload", lambda array, _: moved.append(array.size))
spy(client, "download", lambda memory, _: moved.append(memory.size))


@contextlib.contextmanager
def on_the_cards(calls=1, flags=0):
    """Only a check and a ticket for each call go over MPI, and at most so many flags to or from the host."""
    paddle.device.synchronize()
    moved.clear()
    sent = communicator.bytes_sent()
    yield
    paddle.device.synchronize()
    assert sum(moved) <= flags and 0 < communicator.bytes_sent() - sent <= calls * 24 * (count - 1)


def drawn(dtype, *shape):
    """Integers overflow, and floats are of many magnitudes, so the order of a sum shows."""
    if "int" in dtype or dtype == "bool":
        return paddle.to_tensor(
            rng.integers(-120, 120, shape) * rng.integers(0, 2, shape), place="cpu"
        ).astype(dtype)
    values = rng.normal(size=shape) * 10 ** rng.uniform(-1, 2, shape)
    values.flat[rank], values.flat[count + rank], values.flat[-1] = np.nan, np.inf, 6e4
    x = paddle.to_tensor(values, place="cpu")
    return (paddle.complex(x, x.flip(-1)) if "complex" in dtype else x).astype(dtype)


def compare(op, *xs, ranks=everyone, linked=True, **attrs):
    """Gives the collectives in the program that it compiled."""
    expected, known = Flight(op, xs, ranks=ranks, **attrs).results(), len(programs)
    xs = [x.to("xla") for x in xs]
    with on_the_cards() if linked else contextlib.nullcontext():
        found = Flight(op, xs, ranks=ranks, **attrs).results()
    for y, right in zip(found, expected, strict=True):
        assert y.dtype == right.dtype and "xla" in str(y.place)
        np.testing.assert_array_equal(
            *(z.cpu().astype("complex128").numpy().reshape(-1).view(float) for z in (y, right))
        )
        assert y.shape == right.shape
    names = "all_reduce", "all_gather", "reduce_scatter", "all_to_all"
    return {name for name in names for text in programs[known:] if f"stablehlo.{name}" in text}


def exchange(dtype, length=lambda source, target: 9, **how):
    xs = [drawn(dtype, length(rank, other)) for other in everyone]
    route = {"targets": everyone, "sources": everyone, "shapes": (*((length(n, rank),) for n in everyone),)}
    return compare(ops.all_to_all, *xs, dtype=value_of(xs[0]).type.dtype, **route, **how)


def every_dtype_and_kind():
    for dtype in (x.name for x in dtypes.ALL):
        for kind in "sum", "avg", "prod", "max", "min":
            how = {"kind": kind, "linked": "complex" not in dtype or kind == "sum"}
            compare(ops.all_reduce, drawn(dtype, 301), **how)
            compare(ops.reduce_scatter, drawn(dtype, count, 100), **how)
        moves(dtype)
    moves("float8_e4m3fn")
    moves("float8_e5m2")


def moves(dtype):
    assert compare(ops.all_gather, drawn(dtype, 3, 3), drawn(dtype, 8)) == {"all_gather"}
    assert compare(ops.broadcast, drawn(dtype, 9), root=1) == {"all_reduce"}
    assert exchange(dtype) == {"all_to_all"}


def values():
    several = drawn("float32", 5, 7), paddle.ones([0, 2], device="cpu"), paddle.ones([], device="cpu")
    assert compare(ops.all_reduce, *several, kind="sum") == {"all_reduce"}
    rows = drawn("float16", 2, 9), drawn("float16", 2, 2, 3)
    assert compare(ops.reduce_scatter, *rows, kind="avg") == {"reduce_scatter"}
    assert compare(ops.all_reduce, drawn("int8", 9), kind="avg") == {"all_reduce"}
    assert compare(ops.all_reduce, drawn("bfloat16", 9), kind="max") == {"all_to_all", "all_gather"}
    moves("complex64")
    compare(ops.all_reduce, drawn("complex64", 9), kind="prod", linked=False)
    compare(ops.all_reduce, paddle.ones([0], device="cpu"), kind="sum", linked=False)
    exchange("int32", lambda source, target: 9 + (source == target == 0), linked=False)  # rank 1's are equal


def gradients():
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    weights = paddle.to_tensor([1.0, 2.0, 3.0, 4.0]) * (rank + 1)
    with on_the_cards(calls=2):
        (collectives.all_gather(x, everyone) * weights).sum().backward()
    assert x.grad.tolist() == [[3, 6], [9, 12]][rank]


def training():
    def step(model, rows):
        model(rows).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()

    batch, weights = np.random.default_rng(0).normal(size=(8, 50)).astype("float32"), []
    for device in "cpu", "xla":
        with paddle.device.device_guard(device):
            paddle.seed(0)
            model = paddle.nn.Linear(50, 3)
            optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
            rows = paddle.to_tensor(batch if device == "cpu" else batch[rank::2])
            wrapped = model if device == "cpu" else paddle.DataParallel(model)
            for _ in range(2):
                with contextlib.nullcontext() if device == "cpu" else on_the_cards(flags=2):
                    step(wrapped, rows)
            weights.append(model.weight.numpy())
    np.testing.assert_allclose(*weights, atol=1e-6)


def changing_sizes():
    for length in 3, 5, 7:
        x = paddle.full([length if rank else 2 * length], rank + 1.0)[:length]
        with on_the_cards():
            dist.all_reduce(x := x * 2)
            total = x.sum()
        assert (x.tolist(), total.item()) == ([6] * length, 6 * length)
    assert isinstance(value_of(x).buffer, buckets.PaddedBuffer)


def a_program():
    with paddle.static.program_guard(program := paddle.static.Program()):
        paddle.enable_static()
        x = paddle.static.data("x", [None]) + 1
        dist.all_reduce(x, sync_op=False).wait()
        dist.barrier()
    assert paddle.static.Executor().run(program, {"x": np.float32([rank])}, [x])[0].tolist() == [3]
    paddle.disable_static()


def another_device():
    dist.all_reduce(x := paddle.to_tensor([rank + 1.0], place="xla" if rank else "cpu"))
    assert x.tolist() == [3]


def disagreement():
    with pytest.raises(
        RuntimeError, match=r"rank 0 is in all_reduce \(sum\) of float32\[1\], but rank 1.*\.py"
    ):
        dist.all_reduce(x := paddle.ones([rank + 1]))
        x.numpy()


def a_card_that_fails():
    def fail(memory):
        raise RuntimeError("the card has failed")

    with pytest.MonkeyPatch.context() as patch:
        if rank:
            patch.setattr(client, "is_ready", fail)
        with pytest.raises(RuntimeError, match="card has failed" if rank else "rank 1 could not compute"):
            dist.all_reduce(x := paddle.ones([1]))
            x.numpy()


def opposite_orders():
    """Two queues, which the ranks enter in different orders."""
    communicator.in_order(everyone, "apart")
    xs = {apart: paddle.to_tensor([rank + 10.0 * apart]) for apart in (bool(rank), not rank)}
    for _ in range(10):
        with on_the_cards(calls=2):
            flights = {
                n: Flight(ops.all_reduce, [x], False, apart=n, ranks=everyone, kind="sum")
                for n, x in xs.items()
            }
            found = {n: flight.results()[0] for n, flight in flights.items()}
        assert (found[False].item(), found[True].item()) == (1, 21)


def groups():
    assert compare(ops.all_reduce, drawn("float32", 301), kind="avg") == {"all_to_all", "all_gather"}
    assert compare(ops.reduce_scatter, drawn("int64", 3, 9), kind="sum") == {"reduce_scatter"}
    pairs = [dist.new_group(pair) for pair in ([0, 1], [1, 2], [0, 2])]
    own = [pair for pair in pairs if pair.is_member()][:: -1 if rank == 2 else 1]  # so they form a ring
    xs = [paddle.to_tensor([10.0**rank]) for _ in own]
    with on_the_cards(calls=2):
        for task in [dist.all_reduce(x, group=pair, sync_op=False) for x, pair in zip(xs, own)]:
            task.wait()
    assert [x.item() for x in xs] == [sum(10**n for n in pair.ranks) for pair in own]
    if rank:
        compare(ops.all_gather, drawn("int32", 2), ranks=(2, 1))


def the_first_rank_ends():
    """It holds the service that the others' clients need."""
    if rank:
        with pytest.raises(RuntimeError, match=f"rank 0 has ended, but rank {rank} needs it in all_reduce"):
            dist.all_reduce(x := paddle.ones([1]))
            x.numpy()
        compare(ops.broadcast, drawn("int32", 2), ranks=(1, 2), root=2)


dist.init_parallel_env()
assert paddle.get_device() == "xla:0" and jax.device_count() == state.current_device().count() == 1
for name in sys.argv[1:]:
    globals()[name]()
if count == 2:
    dist.all_reduce(paddle.ones([1]), sync_op=False)  # the job ends while it travels
print("finished")
