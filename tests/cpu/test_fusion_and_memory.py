"""What the compiler makes of common patterns. Values are checked by the operator and program tests."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.native import memory
from oarlock.devices.cpu.optimize import memory_plan
from oarlock.devices.cpu.run import schedule
from oarlock.runtime.tensor.dispatch import value_of

pytestmark = pytest.mark.usefixtures("always_compile")
nn = paddle.nn


def ones(*shape):
    return paddle.to_tensor(np.ones(shape, "float32"))


def kernels_of(work):
    """The kernels of a run after the first."""
    work()
    with oarlock.observe() as seen:
        work()
    return [name for name, time in seen.kernels.items() for _ in range(time.calls)]


def buffer_of(tensor):
    return value_of(tensor).computed()


def test_an_elementwise_chain_is_one_kernel():
    x, y = ones(30, 40), ones(40)
    assert len(kernels_of(lambda: (nn.functional.gelu(x * y + 1) * x.tanh()).numpy())) == 1


def test_norm_residual_and_activation_join_the_convolution():
    conv, norm, x = (
        nn.Conv2D(8, 8, 1),
        nn.BatchNorm2D(8).eval(),
        nn.Conv2D(3, 8, 1)(ones(2, 3, 9, 9)).detach(),
    )
    x.numpy()
    with paddle.no_grad():
        (kernel,) = kernels_of(lambda: nn.functional.relu(norm(conv(x)) + x).numpy())
    assert kernel.startswith("conv2d")
    assert buffer_of(x).layout == (0, 2, 3, 1)


def test_packed_weights_follow_the_parameter():
    layer, x = nn.Linear(20, 30, bias_attr=False), ones(7, 20)
    for value in (1.0, 2.0):
        layer.weight.set_value(np.full((20, 30), value, "float32"))
        with paddle.no_grad():
            assert len(kernels_of(lambda: layer(x).numpy())) == 1
            np.testing.assert_array_equal(layer(x).numpy(), np.full((7, 30), 20 * value))


def test_an_optimizer_step_is_one_kernel_in_place():
    weight = paddle.create_parameter([50, 60], "float32")
    optimizer = paddle.optimizer.AdamW(parameters=[weight])
    (weight * weight).sum().backward()
    optimizer.step()
    address = buffer_of(weight).block.address
    assert len(kernels_of(optimizer.step)) == 1
    assert buffer_of(weight).block.address == address


def test_writing_rows_in_a_loop_copies_nothing():
    x = ones(50, 1000)
    address = buffer_of(x).block.address
    with oarlock.observe() as seen:
        for row in range(1, 50):
            x[row] = x[row - 1] + 1
        found = x.numpy()
    np.testing.assert_array_equal(found, np.arange(1, 51)[:, None] * np.ones(1000))
    assert buffer_of(x).block.address == address
    assert all(name.endswith("[1000]") for name in seen.kernels)


def test_a_write_spares_whoever_holds_the_old_value():
    x = ones(4, 4)
    old, turned = x.clone(), x.T.clone()
    turned.numpy()
    x[0] = 5.0
    assert x.numpy().sum() == 32
    turned[1] = 3.0
    assert (turned.numpy().sum(), old.numpy().sum(), x.numpy().sum()) == (24, 16, 32)


@pytest.mark.parametrize("largest", [9000, 1 << 30])
@pytest.mark.parametrize("seed", range(3))
def test_blocks_alive_together_do_not_overlap(largest, seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(0, largest, 300).tolist()
    lives = [
        memory_plan.Lifetime(first, first + int(random.integers(6)))
        for first in random.integers(0, 150, 300).tolist()
    ]
    offsets, total = memory.pack(sizes, lives)
    for step in range(160):
        spans = sorted(
            (at, at + size) for at, size, life in zip(offsets, sizes, lives) if life[0] <= step <= life[1]
        )
        assert all(end <= start for (_, end), (start, _) in zip(spans, [*spans[1:], (total, 0)]))
    assert total < sum(sizes) / 5


@pytest.mark.parametrize("megabytes", [[100, 200, 400, 800], [800, 400, 200, 100]])
def test_a_chain_of_large_blocks_takes_no_more_than_its_two_largest(megabytes):
    _, total = memory.pack([n << 20 for n in megabytes], [(step, step + 1) for step in range(4)])
    assert total >> 20 == 1200


def test_the_memory_pool_does_not_keep_every_size_it_has_seen(monkeypatch):
    monkeypatch.setattr(memory, "_pool", memory._Pool())
    for megabytes in range(20, 80):
        memory.Block(memory.size_class(megabytes << 20))
    assert sum(size * len(blocks) for size, blocks in memory._pool.free.items()) < 160 << 20


@pytest.mark.parametrize("height", [30, 430, 441])
def test_an_image_is_read_in_row_major_order_at_any_size(height):
    array = np.random.default_rng(height).random((2, height, 67, 19), "float32")
    image = paddle.nn.functional.conv2d(
        paddle.to_tensor(array).transpose([0, 3, 1, 2]), paddle.eye(19).reshape([19, 19, 1, 1])
    )
    for found in image.numpy(), image.numpy():
        assert found.flags.c_contiguous and found.flags.owndata
        np.testing.assert_array_equal(found, array.transpose(0, 3, 1, 2))


def test_idle_memory_makes_room_for_a_huge_block(monkeypatch):
    """Sizes are scaled down: 1 MiB counts as huge."""
    for name, value in {"_pool": memory._Pool(), "_arenas": [], "_HUGE": 1 << 20, "_SLACK": 0}.items():
        monkeypatch.setattr(memory, name, value)
    memory._arenas.append(memory.Block(16 << 20))
    memory.Block(17 << 20)
    memory.Block(18 << 20)
    assert [lease.memory.size for lease in memory._pool.leases.values()] == [18 << 20]


@pytest.mark.parametrize("rows", [1, 7])
def test_repeated_matrices_are_not_copied(rows, always_compile):
    random = np.random.default_rng(rows)
    x, y = (random.normal(size=shape).astype("float32") for shape in [(2, 6, rows, 20), (2, 2, 11, 20)])
    with oarlock.observe() as seen:
        repeated = paddle.to_tensor(y).unsqueeze(2).expand([2, 2, 3, 11, 20]).reshape([2, 6, 11, 20])
        found = paddle.matmul(paddle.to_tensor(x), repeated, transpose_y=True)
        del repeated
        np.testing.assert_allclose(found.numpy(), x @ y.repeat(3, 1).swapaxes(2, 3), atol=1e-5)
    assert "reshape" not in seen.compilations[0].kernels


def test_growing_sizes_seldom_place_the_temporaries_again(monkeypatch, always_compile):
    packings, pack = [], schedule.pack
    monkeypatch.setattr(schedule, "pack", lambda sizes, lives: packings.append(sizes) or pack(sizes, lives))
    random = np.random.default_rng(0)
    for length in [*range(40, 100), 3]:
        x = random.normal(size=(length, 5)).astype("float32")
        y = paddle.to_tensor(x)
        found = ((y - y.mean(0)).exp().T @ y).numpy()
        np.testing.assert_allclose(found, np.exp(x - x.mean(0)).T @ x, rtol=1e-4, atol=1e-3)
    assert 3 <= len(packings) <= 12
