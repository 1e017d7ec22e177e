"""Random copies, views, writes and optimizer steps, on tensors large enough for their memory to be reused.

Elements stay whole numbers, so each tier must give exactly what the `reference` device does.
"""

import random

import numpy as np
import pytest

from oarlock import paddle, settings

COUNT = settings.count("OARLOCK_TEST_PROGRAMS", 24)
SIDE, LENGTH = 260, 40
REGIONS = ["1", "1:3", ":, 2", "::2", "::-1", "..."]

# A compiled or a direct result of these may lie in its operand's memory.
SHARING = """
{a} = {b}.clone()
{a} = {b}.detach()
{a} = {b}.T
{a} = {b}.T.clone()
{a} = {b}.flatten().clone().reshape([n, n])
{a} = {b}[::-1]
{a} = {b}[{k}].expand([n, n]).clone()
{a} = paddle.concat([{b}, {c}])[n:]
{a} = {p}.detach().T.clone()
{a}.copy_({b})
{p}.set_value({b})
"""
WRITES = """
{a}[{region}] = {k}
{a}[{region}] = {b}[{region}]
{a}[{region}] += 1
{a}[1:] = {b}[:-1]
{a}[[0, {k}]] = {b}[1:3]
{a}.index_add_(paddle.to_tensor([{k}, 1]), 1, {b}[:, :2])
{a}.subtract_({b}).clip_(-9, 9)
paddle.nn.functional.leaky_relu_({a}, -1.0)
{p}.backward({b}); optimizer.step(); optimizer.clear_grad()
({p}.T * {b}).sum().backward(); optimizer.step()
"""
READS = """
synchronize()
synchronize(); next_tier()
reads.append({a}.numpy()); {a}.numpy()[:] = 77
reads.append(np.from_dlpack({a}))
synchronize(); {a}[{k}] = 5; fail({a})
"""


def generate(seed):
    rng, lines = random.Random(seed), []
    for kind in rng.choices([SHARING, WRITES, READS], k=LENGTH):
        tensors = {name: f"v[{rng.randrange(4)}]" for name in "abc"}
        others = {"p": f"p[{rng.randrange(2)}]", "k": rng.randrange(1, 4), "region": rng.choice(REGIONS)}
        lines.append(rng.choice(kind.strip().splitlines()).format(**tensors, **others))
    return lines


def fail(x):
    """The run that writes to `x` fails afterwards, and is repeated without the bad index."""
    with pytest.raises(IndexError):
        x[paddle.to_tensor([SIDE])].numpy()


def run(lines, device, next_tier):
    former = paddle.get_device()
    paddle.set_device(device)
    try:
        arrays = np.random.default_rng(0).integers(-3, 4, (6, SIDE, SIDE)).astype("float32")
        tensors = [paddle.to_tensor(x) for x in arrays[:4]]
        weights = [paddle.nn.Parameter(paddle.to_tensor(x)) for x in arrays[4:]]
        scope = {
            "paddle": paddle, "np": np, "n": SIDE, "v": tensors, "p": weights, "reads": [], "fail": fail,
            "optimizer": paddle.optimizer.Momentum(1.0, 1.0, weights),
            "synchronize": paddle.device.synchronize, "next_tier": next_tier,
        }  # fmt: skip
        exec("\n".join(lines), scope)
        return [*scope["reads"], *(x.numpy() for x in tensors + weights)]
    finally:
        paddle.set_device(former)


def check(seed, next_tier):
    lines = generate(seed)
    wanted = run(lines, "reference", lambda: None)
    for found, right in zip(run(lines, "cpu", next_tier), wanted, strict=True):
        assert np.array_equal(found, right), "\n".join(lines)


@pytest.mark.parametrize("seed", range(4 * COUNT))
def test_the_direct_tier_overwrites_nothing_that_is_still_held(seed, set_tiers):
    set_tiers("never")
    check(seed, lambda: None)


@pytest.mark.parametrize("seed", range(COUNT // 4))
def test_each_tier_spares_the_memory_that_the_other_has_shared(seed, set_tiers):
    set_tiers("never")
    rng = random.Random(seed)
    check(seed, lambda: set_tiers(rng.choice(["always", "never"])))
