"""The kernels that take all sizes as arguments give the bits of the references, between guard pages."""

import functools
import os

import numpy as np
import pytest

from oarlock.devices.cpu.direct import estimates, fixed
from oarlock.devices.cpu.direct.kernels import depthwise, halves, ordering, regions, sampling
from oarlock.devices.cpu.direct.kernels.patches import padded, patches
from oarlock.devices.cpu.direct.suppression import QuickSuppression
from oarlock.devices.cpu.ir import target
from oarlock.graph import dtypes
from oarlock.ops import elementwise, regions as region_ops
from oarlock.ops.sorting import merge_sorted
from oarlock.ops.suppression import Suppression
from oarlock.ops.windows import Window

WILD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9, 0, -0.0, 1e-42]


def between_guards(array, side):
    from .. import guard_pages

    dense = np.array(array, order="K")
    windows = guard_pages._spread([dense.nbytes], side)
    memory = guard_pages.GuardedBlock(windows).memory
    copy = np.ndarray(dense.shape, dense.dtype, memory, windows.parts[0][0], array.strides)
    copy[...] = array
    return copy


@pytest.fixture(params=["avx512", "avx2", "sse", "neon"])
def calls(request, monkeypatch):
    """Lists the kernels that run. Each does from its first call, on threads, and once beside either guard."""
    if request.param not in target.available():
        pytest.skip(f"this processor has no {request.param}")
    call, made = fixed.Fixed.__call__, []

    def guarded(kernel, variant, arrays, *more):
        made.append(kernel._generator)
        runs = [[between_guards(x, side) for x in arrays] for side in ("start", "end")]
        for copies in runs:
            call(kernel, variant, copies, *more)
        for array, copy in zip(arrays, copies):
            if array.flags.writeable:
                array[...] = copy

    def noted(kernel, *arguments):
        made.append(kernel._generator)
        call(kernel, *arguments)

    monkeypatch.setenv("OARLOCK_CPU_ISA", request.param)
    monkeypatch.setattr(fixed, "_loaded", functools.cache(fixed._loaded.__wrapped__))
    monkeypatch.setattr(fixed, "_SHARED_SECONDS", 0)
    monkeypatch.setattr(estimates, "LOADING", -1)
    monkeypatch.setattr(fixed.Fixed, "__call__", guarded if os.name == "posix" else noted)
    with np.errstate(all="ignore"):
        yield made


def spoiled(random, x, share):
    odd = random.random(x.shape) < share
    x[odd] = random.choice(WILD, odd.sum())
    return x


def boxes(random, *shape, dtype, wild=0.0):
    """On a grid, so that some touch, have no area or are inside out."""
    low = random.integers(-2, 24, (*shape, 2)) / 2
    corners = np.concatenate([low, low + random.integers(-1, 16, low.shape) / 2], -1)
    return spoiled(random, corners.astype(dtype), wild)


def assert_suppresses_alike(name, *arrays, **attrs):
    found, wanted = (getattr(kind(), name)(*arrays, **attrs) for kind in (QuickSuppression, Suppression))
    for x, y in zip(*(z if isinstance(z, list) else [z] for z in (found, wanted)), strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_suppression(calls, dtype):
    random = np.random.default_rng(0)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    for turn in range(24):
        count, wild = pick(0, 1, 17, 70, 70), pick(0, 0, 0.03)
        corners = boxes(random, 2, count, dtype=dtype, wild=wild)
        scores = spoiled(random, (random.integers(-9, 40, (2, 3, count)) / 40).astype(dtype), wild)
        limits = {"score_threshold": pick(-1, 0, 0.4), "nms_top_k": pick(-1, 0, 5, 50)}
        limits |= {"keep_top_k": pick(-1, 0, 2, 9), "background_label": pick(-1, 1), "normalized": turn % 2}
        greedy = {"nms_threshold": pick(0, 0.1, 0.9), "nms_eta": pick(1, 0.95), **limits}
        assert_suppresses_alike("nms", corners[0], threshold=greedy["nms_threshold"])
        assert_suppresses_alike("multiclass_nms3", corners, scores, None, **greedy)
        counts = np.int32(pick([count // 2, 0, count - count // 2], [-5, 2**31 - 1, 7], [1]))
        assert_suppresses_alike("multiclass_nms3", corners.swapaxes(0, 1), scores[:, 0].T, counts, **greedy)
        decay = {"post_threshold": pick(-9, 0.2), "use_gaussian": pick(False, True), "gaussian_sigma": 1.7}
        assert_suppresses_alike("matrix_nms", corners, scores, **decay, **limits)
    assert set(calls) == {"suppression.survivors", "suppression.decays"}


def test_only_the_candidates_that_may_be_kept_are_compared(monkeypatch):
    random, compared = np.random.default_rng(0), []
    among = Suppression._among
    monkeypatch.setattr(Suppression, "_among", lambda *x: compared.append(len(x[3])) or among(*x))
    corners = random.uniform(0, 500, (1, 2000, 2))
    arrays = np.concatenate([corners, corners + 30], 2), random.random((1, 20, 2000)), None
    limits = {"score_threshold": 0, "nms_top_k": 1000, "keep_top_k": 50, "background_label": -1}
    table, *_ = QuickSuppression().multiclass_nms3(
        *arrays, nms_threshold=0.5, normalized=True, nms_eta=1, **limits
    )
    assert len(table) == 50 and sum(compared) <= 400


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_regions(calls, dtype, channels_last):
    random = np.random.default_rng(0)

    def images(count, channels, *image):
        x = spoiled(random, random.standard_normal((count, *image, channels)).astype(dtype), 0.002)
        return x.transpose(0, 3, 1, 2) if channels_last else x.transpose(0, 3, 1, 2).copy()

    samples = [((2, 83, 7, 9), [4, 5]), ((3, 1, 1, 6), [-1, 2**31 - 1, 3]), ((2, 5, 4, 1), [1, 2])]
    for shape, counts in samples:
        for ratio, aligned in (-1, True), (0, False), (2, True), (3, False):
            where = boxes(random, 9, dtype=dtype, wild=0.15), np.int32(counts)
            how = {"spatial_scale": 0.7, "sampling_ratio": ratio, "aligned": aligned}
            x, pooled = images(*shape), images(9, shape[1], 2, 3)
            wanted = region_ops.roi_align.reference(x, *where, bins=(2, 3), **how)
            np.testing.assert_array_equal(regions._roi_align(x, *where, bins=(2, 3), **how), wanted)
            wanted = region_ops.spread_regions.reference(pooled, *where, shape=shape, **how)
            np.testing.assert_array_equal(regions._spread_regions(pooled, *where, shape=shape, **how), wanted)
            for op in region_ops.roi_pool, region_ops.roi_argmax:
                how = {"bins": (2, 3), "spatial_scale": 0.7}
                found = regions._greatest(op, x.round(), *where, **how)
                np.testing.assert_array_equal(found, op.reference(x.round(), *where, **how), strict=True)
    assert len(calls) == 48


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sampling(calls, dtype, monkeypatch):
    random, samples = np.random.default_rng(0), []
    for channels in 1, 3, 35:
        x = spoiled(random, random.standard_normal((2, channels, 4, 5)).astype(dtype), 0.01)
        places = spoiled(random, random.integers(-8, 28, (2, 2, 7, 9)).astype(dtype) / 4, 0.1)
        samples.append((x, places, sampling._sample_pixels(x, *places, nearest=False)))
    monkeypatch.setattr(estimates, "LOADING", np.inf)
    for x, places, found in samples:
        np.testing.assert_array_equal(found, sampling._sample_pixels(x, *places, nearest=False), strict=True)
    assert len(calls) == 3


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_selecting(calls, dtype):
    random = np.random.default_rng(0)
    for shape in (1300,), (5, 2, 401), (90, 7):
        for distinct in 3, 2**31:
            x = random.integers(-distinct, distinct, shape).astype(dtype)
            x = spoiled(random, x, 0.004) if dtype == "float32" else x
            for descending in False, True:
                for k in 1, 3, 6, shape[-1]:
                    wanted = merge_sorted(x, descending)[..., :k]
                    np.testing.assert_array_equal(ordering.first_in_order(x, k, descending), wanted)
    assert set(calls) == {"ordering.keys", "ordering.first_positions"}


def test_coordinates(calls):
    random = np.random.default_rng(0)
    for shape in (777,), (130, 3), (3, 200), (5, 1, 9, 11):
        for share in 0, 0.02, 0.6, 1:
            mask = random.random(shape) < share
            wanted = np.argwhere(mask)
            np.testing.assert_array_equal(ordering._nonzero(mask, shape=wanted.shape), wanted)
        for wrong in 5, mask.size + 1:
            with pytest.raises(ValueError, match="cannot reshape"):
                ordering._nonzero(mask, shape=(wrong, mask.ndim))
    assert len(calls) == 24


def test_slight_work_waits_for_no_code_until_it_adds_up(monkeypatch):
    loads = []
    loaded = fixed._loaded
    monkeypatch.setattr(fixed, "_loaded", lambda *key: loads.append(key) or loaded(*key))
    monkeypatch.setattr(regions._POOL, "_forgone", 0)
    arrays = np.ones((1, 2, 4, 4), "float32"), np.float32([[0, 0, 3, 3]]), np.int32([1])
    for turn in range(1000):
        regions._roi_align(*arrays, bins=(2, 2), spatial_scale=1, sampling_ratio=2, aligned=True)
        assert not loads or turn > 20
    assert loads


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_depthwise_convolution(calls, dtype, monkeypatch):
    random, samples = np.random.default_rng(0), []
    for _ in range(40):
        window = [Window(*random.integers([1, 1, 1, 0, 0], [6, 4, 3, 4, 4]).tolist()) for _ in range(2)]
        image = [max(axis.span - axis.before - axis.after, 1) + random.integers(20) for axis in window]
        x = random.standard_normal((*random.integers(1, 5, 2), *image)).astype(dtype)
        weights = random.standard_normal((x.shape[1], window[0].size * window[1].size)).astype(dtype)
        samples.append((spoiled(random, x, 0.002), weights, window, depthwise.convolved(x, weights, window)))
    assert len(calls) == len(samples)
    monkeypatch.setattr(estimates, "LOADING", np.inf)
    for x, weights, window, found in samples:
        np.testing.assert_array_equal(found, depthwise.convolved(x, weights, window), strict=True)
        windows = patches(padded(x, window, 0), window)
        terms = windows.reshape(*weights.shape, *windows.shape[3:]) * weights[..., None, None, None]
        np.testing.assert_array_equal(found, sum(terms.swapaxes(0, 1)).swapaxes(0, 1))


@pytest.mark.parametrize("dtype", dtypes.HALVES, ids=lambda dtype: dtype.name)
def test_arithmetic_and_casts_of_halves(dtype, calls):
    def same(found, expected):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        numbers = expected == expected
        assert (found != found)[~numbers].all() and found[numbers].tobytes() == expected[numbers].tobytes()

    rng = np.random.default_rng(0)
    x = rng.permutation(1 << 16).astype(np.uint16).view(dtype.numpy)[: 7 * 9 * 5 * 203].reshape(7, 9, 5, 203)
    others = [x[::-1].copy(), x[0, :, :1].copy(), x[..., :1].copy(), dtype.numpy.type(3)]
    for op, y in zip(
        (elementwise.add, elementwise.subtract, elementwise.multiply, elementwise.divide), others
    ):
        same(halves.arithmetic(op, y, x), op.reference(y, x))
    turned = x.transpose(0, 3, 1, 2)
    same(halves.cast(turned, dtype=dtypes.float32), turned.astype(np.float32))
    wide = rng.integers(0, 1 << 32, 20_001, np.uint32).view(np.float32)
    same(halves.cast(wide, dtype=dtype), wide.astype(dtype.numpy))
    repeated = np.broadcast_to(others[2], x.shape)
    same(halves.cast(repeated, dtype=dtypes.float32), repeated.astype(np.float32))
    assert len(calls) == 7
