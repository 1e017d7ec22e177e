"""Kernels for some operators that the host would otherwise run: running sums, solving and region pooling."""

import numpy as np

from oarlock_abacus.library import NUMBERS, WIDE_FLOATS, launch

launch("cumsum", NUMBERS, lambda x, axis: x.cumsum(axis, x.dtype))


@launch("solve", WIDE_FLOATS)
def solve(a, b):
    """A singular matrix is flagged, and its solution is NaN."""
    singular = np.linalg.slogdet(a)[0] == 0
    spoiled = singular[..., None, None]
    safe = np.where(spoiled, np.eye(a.shape[-1], dtype=a.dtype), a)
    return np.where(spoiled, np.nan, np.linalg.solve(safe, np.array(b, ndmin=a.ndim))), singular


def bin_weights(start, end, bins, size, sampling_ratio, aligned):
    """`[bins, size]`: how much each bin takes from each pixel, along one axis."""
    real = start.dtype.type
    start, end = (start - real(0.5), end - real(0.5)) if aligned else (start, end)
    step = (end - start if aligned else np.maximum(end - start, real(1))) / real(bins)
    count = real(sampling_ratio) if sampling_ratio > 0 else np.ceil(step)
    starts = start + np.arange(bins, dtype=real)[:, None] * step
    # A huge region has many samples, but those near the image are few.
    skipped = 0 if sampling_ratio > 0 else np.fmax(np.floor((-1 - starts) / (step / count)) - 1, 0)
    turns = skipped + np.arange(sampling_ratio if sampling_ratio > 0 else 2 * size + 8, dtype=real)
    places = starts + (turns + real(0.5)) * step / count
    inside = (turns < count) & (places >= -1) & (places <= size)
    tents = np.maximum(1 - abs(places.clip(0, size - 1)[..., None] - np.arange(size, dtype=real)), 0)
    return np.where(inside[..., None], tents / count, 0).sum(1)


def mixed(x, box, bins, image, spatial_scale, spreads=False, **sampling):
    """Pools an image into a region's bins, or spreads the bins over it. A weight of zero hides even a NaN."""
    corners = box.astype(x.dtype).reshape(2, 2)[:, ::-1] * spatial_scale
    for start, end, count, size in zip(*corners, bins, image):
        weights = bin_weights(start, end, count, size, **sampling)
        weights = (weights.T if spreads else weights)[..., None]
        x = np.where(weights == 0, 0, x[:, None] * weights).sum(2).swapaxes(1, 2)
    return x


@launch("roi_align", WIDE_FLOATS)
def roi_align(x, boxes, counts, bins, **how):
    images = np.searchsorted(counts.clip(0).cumsum()[:-1], range(len(boxes)), "right") if x.size else ()
    return np.array([mixed(x[n], box, bins, x.shape[2:], **how) for n, box in zip(images, boxes)] or 0)


@launch("spread_regions", WIDE_FLOATS)
def spread_regions(pooled, boxes, counts, shape, **how):
    result = np.zeros(shape, pooled.dtype)
    images = np.searchsorted(counts.clip(0).cumsum()[:-1], range(len(boxes)), "right") if result.size else ()
    for n, box, cells in zip(images, boxes, pooled):
        result[n] += mixed(cells, box, cells.shape[1:], shape[2:], spreads=True, **how)
    return result
