from kit import compare, given, np

nan, inf = np.nan, np.inf


def gapped():
    return given([[1, nan, 4, 2, nan], [3, 1, 2, 0, 7], [nan, 6, 5, 9, 8]])


compare("""
    # distinct elements
    paddle.unique(ints(3, 4))
    paddle.unique(ints(3, 4).astype("float32"), True, True, True, dtype="int32")
    paddle.unique(ints(9, 2, high=2), True, True, True, axis=0)
    ints(2, 7, high=2).unique(return_counts=True, axis=-1)
    paddle.unique(given([2.0, 1.0, 2.0])).stop_gradient
    paddle.unique(ints(), True, True, True)
    paddle.unique(ints(0, 3), True, True, True, axis=0)
    paddle.unique_consecutive(ints(2, 6, high=2), True, True)
    paddle.unique_consecutive(ints(2, 9, high=2), return_counts=True, dim=1, dtype="int32")
    paddle.unique_consecutive(ints(0), True, True)
    paddle.isin(ints(3, 4), ints(1, 2))
    paddle.isin(elements=given([1, nan, 2, inf], grad=False), test_elements=given([nan, 2, inf], grad=False),
        invert=True)

    # histograms
    paddle.bincount(ints(9, dtype="int32"))
    paddle.bincount(ints(9), x(9, grad=False), minlength=7)
    paddle.bincount(ints(9), ints(9))
    paddle.bincount(ints(0), minlength=2)
    raises(lambda: paddle.bincount(ints(3, low=-2, high=0)))
    paddle.histogram(ints(20), 4, 1, 3)
    paddle.histogram(x(4, 5, grad=False), 6)
    paddle.histogram(paddle.ones([3]), 4)
    paddle.histogram(given(np.arange(11) / 10, grad=False), 10, 0, 1)
    paddle.histogram(given(np.arange(31) / 10, grad=False), 10, 0, 3)
    paddle.histogram(given([1, nan, inf, -inf], grad=False), 4, 0, 2)
    paddle.histogram(x(20, grad=False), 3, -1, 1, x(20, low=0, grad=False))
    paddle.histogram(x(20, dtype="float64", grad=False), 3, -1, 1, density=True)
    raises(lambda: paddle.histogram(x(3), 3, 2, 1))
    paddle.histogram_bin_edges(ints(9), 4), paddle.histogram_bin_edges(x(3, grad=False), 4, 2, 2)
    paddle.histogramdd(x(20, 2, grad=False), [2, 3])
    paddle.histogramdd(x(4, 5, 3, grad=False), 2, [-1.0, 1, -2, 2, 0, 1], True, x(4, 5, low=0, grad=False))
    paddle.histogramdd(x(20, 1, grad=False), (given([-1, 0, 0.5, 3], grad=False),))

    # searching
    paddle.searchsorted(ints(7).sort(), ints(3, 4, low=-1, high=7))
    paddle.searchsorted(ints(2, 3, 8).sort(), ints(2, 3, 4, low=-1, high=7), True, True)
    paddle.searchsorted(ints(5).sort(), given([0.5, 2, nan, inf], grad=False), side="right")
    paddle.searchsorted(given([5, 1, 3], "int64", False), input=ints(4),
        sorter=given([1, 2, 0], "int64", False))
    raises(lambda: paddle.searchsorted(ints(2, 3), ints(3, 3)))
    paddle.searchsorted(paddle.arange(5), ints(3), right=True, side="left")
    paddle.bucketize(ints(2, 3), ints(1))
    paddle.bucketize(input=ints(6), boundaries=ints(4).sort(), right=True)
    paddle.kthvalue(x(3, 5), 2), paddle.kthvalue(x(3, 2, 2), 3, 0, True), paddle.kthvalue(ints(), 1)
    raises(lambda: paddle.kthvalue(x(3), 4))
    paddle.mode(given([[1, 2, 2, 1, 3], [3, 2, 1, 0, 4], [5, 4, 5, 4, 5]]))
    paddle.mode(ints(2, 9, 3, high=3), 1, True), paddle.mode(ints())
    paddle.msort(x(3, 2))
    (lambda y: (paddle.where_(mask(2, 3), y, x(2, 3)), y))(x(2, 3) * 1)

    # medians and quantiles
    paddle.median(x(3, 4)), paddle.median(x(3, 5), -1, True), paddle.median(x())
    paddle.median(ints(3, 4), 1), paddle.median(x(4, dtype="float64"))
    paddle.median(given([[3, 3, 3, 0], [1, 2, 2, 2]]), 1)
    paddle.median(x(4, 3), 0, mode="min"), paddle.median(ints(4, 3), keepdim=True, mode="min")
    paddle.median(x(3, 4), dim=1), paddle.median(input=x(4))
    paddle.median(gapped(), 1, mode="min"), paddle.median(gapped().detach(), 0)
    paddle.median(x(0, 3, grad=False), 0)
    paddle.nanmedian(gapped()), paddle.nanmedian(gapped(), 1), paddle.nanmedian(gapped(), 0, True, "min")
    paddle.nanmedian(x(2, 3, 2), [0, 2], True, "min"), paddle.nanmedian(ints(4))
    paddle.nanmedian(given([[nan, nan], [1, nan]], grad=False), 1, mode="min")
    paddle.quantile(x(3, 4), 0.3), paddle.quantile(x(3, 4), [0.3], 1, True)
    paddle.quantile(x(3, 2, 4), [0, 0.45, 1], [0, 2], True)
    paddle.quantile(x(3, 4, dtype="float64"), given([0.2, 0.9], grad=False), 0)
    [paddle.quantile(x(6), [0.1, 0.3, 0.4, 0.5], interpolation=way) for way in ("nearest", "midpoint")]
    [paddle.quantile(x(11), [0.1, 0.3, 0.35, 0.7], interpolation=way) for way in ("lower", "higher")]
    paddle.quantile(gapped().detach(), [0.2, 1], 1)
    raises(lambda: paddle.quantile(x(3), 1.5))
    paddle.nanquantile(gapped(), [0.2, 0.7], 1), paddle.nanquantile(given([nan], grad=False), 0.5)

    # other reductions
    paddle.nansum(gapped(), 1, "float64", True), paddle.nansum(ints(3, dtype="int32"))
    paddle.nanmean(gapped()), paddle.nanmean(gapped(), [0], True), paddle.nanmean(ints(4))
    (lambda out: (paddle.prod(ints(3), None, False, None, out), out))(ints())
    paddle.reduce_as(x(2, 3, 4), x(3, 1, grad=False))
    paddle.reduce_as(ints(2, 3, dtype="int32"), ints(2, 1, dtype="int32"))
    paddle.renorm(x(3, 4), 2, 0, 2.2), paddle.renorm(x(2, 3, 2), 1.5, -2, 2.5)

    # scans
    paddle.cumprod(x(3, 5), 1), paddle.cumprod(x(2, 3)), paddle.cumprod(x(), 0)
    paddle.cumprod(given([2, 0, 3, 0, 4]), -1)
    paddle.cumprod(ints(4, low=1, dtype="int32"), 0), paddle.cumprod(ints(4), 0, dtype="float32")
    paddle.cumprod(x(3, dtype="complex64", grad=False), 0), paddle.cumprod(ints(2, 0), 1)
    (x(3) * 1).cumprod_(0)
    paddle.cummax(x(5, 2), 0), paddle.cummin(x(2, 3), dtype="int32"), paddle.cummax(ints(), 0)
    paddle.cummax(given([1, 3, 3, nan, 2, nan])), paddle.cummin(ints(2, 7), -1)
    paddle.logcumsumexp(x(3, 5), 1), paddle.logcumsumexp(ints(2, 2), dtype="float64")
    paddle.logcumsumexp(given([0, 200, 200, -inf], "float64"))
    paddle.diff(x(3, 4)), paddle.diff(x(4, 2), 2, 0, x(1, 2), x(2, 2)), paddle.diff(mask(6))
    paddle.diff(ints(3), 4)
    paddle.trapezoid(x(2, 4)), paddle.trapezoid(x(4, 2), x(4), axis=0), paddle.trapezoid(x(3), dx=0.5)
    paddle.cumulative_trapezoid(x(2, 4), x(2, 4)), paddle.cumulative_trapezoid(x(3, 2), dx=0.3, axis=0)
    raises(lambda: paddle.trapezoid(x(3), x(3), 1.0))

    # PyTorch's forms
    paddle.compat.sort(x(2, 4), 1, True).indices, paddle.compat.sort(x(3, 2), dim=0)
    paddle.compat.max(given([[1, 3, 3], [4, 0, 2]]), 1), paddle.compat.min(x(2, 3), dim=0, keepdim=True)
    paddle.compat.max(x(2, 3)), paddle.compat.min(x(2, 3), x(3)), paddle.compat.max(x(2), other=x(2))
    paddle.compat.min(ints(2, 3), 1, out=(ints(2), ints(2)))[1]
    paddle.compat.median(x(2, 4)), paddle.compat.median(x(2, 4), 1).values
    paddle.compat.nanmedian(gapped(), 1, True), paddle.compat.nanmedian(given([[nan]], grad=False), 0)
    paddle.compat.unique(ints(2, 4), return_inverse=True, return_counts=True)
    paddle.compat.split(x(2, 5), 2, 1), paddle.compat.split(x(5), [2, 3])
    paddle.compat.slogdet(x(2, 3, 3)), paddle.compat.slogdet(x(2, 2, dtype="complex64", grad=False))
    paddle.compat.equal(paddle.arange(2), paddle.arange(2.0)), paddle.compat.equal(x(2), x(3))
""")
