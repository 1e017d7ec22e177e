from kit import F, compare


def unpooled(x, rank, *window, **more):
    peaks, places = getattr(F, f"max_pool{rank}d")(x, *window, return_mask=True)
    return getattr(F, f"max_unpool{rank}d")(peaks, places, *window, **more)


compare("""
    F.max_pool3d(x(2, 2, 5, 4, 6), [3, 2, 2], [2, 1, 3], [1, 0, 1], return_mask=True)
    F.max_pool3d(x(1, 2, 5, 5, 3), 2, return_mask=True, ceil_mode=True)
    F.max_pool3d(x(1, 5, 4, 3, 2), 3, 2, "SAME", data_format="NDHWC")
    F.max_pool3d(given(np.ones((1, 1, 4, 2, 4))), 2, return_mask=True)
    F.max_pool3d(x(1, 1, 5, 3, 3, grad=False), 2, 2, 1, True, True)[1]
    F.max_pool2d(x(2, 2, 5, 6), 3, 2, 1, True), F.max_pool1d(x(1, 2, 5, grad=False), 2, 2, 1, True, True)[1]
    F.avg_pool3d(x(2, 2, 5, 4, 6), [3, 2, 2], [2, 1, 3], [1, 0, 1])
    F.avg_pool3d(x(1, 2, 6, 4, 5), 3, 2, 1, ceil_mode=True, exclusive=False)
    F.avg_pool3d(x(1, 4, 4, 5, 2), 3, 2, "SAME", exclusive=False, data_format="NDHWC")
    nn.AvgPool3D(2, 1, 1, divisor_override=3)(x(1, 1, 2, 3, 2)), nn.MaxPool3D([1, 3, 2])(x(1, 1, 2, 2, 4))
    F.avg_pool2d(x(1, 2, 4, 5), 3, 2, [0, 1, 1, 2], exclusive=False, divisor_override=2)
    F.lp_pool1d(x(2, 2, 7), 2, 3, 2, 1, True), F.lp_pool1d(x(1, 5, 2, low=0.5), 1.5, 2, data_format="NLC")
    nn.LPPool2D(3, [2, 3], 2, ceil_mode=True)(x(1, 2, 5, 6, low=0.5)), F.lp_pool2d(x(1, 1, 4, 4), 1, 2)
    F.lp_pool2d(x(1, 4, 4, 2, grad=False), float("inf"), 2, padding=1, data_format="NHWC")
    F.adaptive_avg_pool3d(x(2, 2, 5, 4, 7), [3, 2, 4]), F.adaptive_avg_pool3d(x(1, 2, 4, 2, 2), [2, None, 1])
    nn.AdaptiveAvgPool3d([2, 3, 1], "NDHWC")(x(1, 3, 2, 4, 2))
    F.adaptive_max_pool3d(x(2, 2, 5, 4, 7), [3, 2, 4], True), nn.AdaptiveMaxPool3d(1)(x(1, 2, 2, 3, 2))
    nn.AdaptiveMaxPool2d([3, None], return_indices=True)(x(2, 2, 8, 3))
    F.adaptive_max_pool2d(given(np.ones((1, 1, 5, 2))), 3, True), F.adaptive_max_pool1d(x(1, 2, 7), 4, True)
    F.fractional_max_pool2d(x(2, 2, 11, 25), [4, 7], random_u=0.3, return_mask=True)
    F.fractional_max_pool2d(x(1, 2, 7, 10), [5, None], random_u=0.9, return_mask=True)
    F.fractional_max_pool2d(x(1, 2, 9, 9), 5, random_u=0.5, return_mask=True)
    nn.FractionalMaxPool2D([5, 3], [2, 3], 0.3, True)(x(1, 2, 7, 10))
    nn.FractionalMaxPool3D([2, 3, 1], random_u=0.6, return_mask=True)(x(1, 2, 5, 7, 3))
    F.fractional_max_pool3d(x(1, 1, 5, 7, 6), 3, 2, 0.1)
    unpooled(x(2, 2, 7), 1, 2, output_size=[2, 2, 7]), unpooled(x(1, 2, 4, 4, 2), 3, 2)
    unpooled(x(2, 2, 4, 6), 2, 2, 2, 1), unpooled(x(1, 2, 5, 7), 2, [2, 3], output_size=[5, 7])
    nn.MaxUnpool2d(2, output_size=[1, 1, 3, 4])(x(1, 1, 1, 2), given([[[[11, 0]]]], "int64", False))
    raises(lambda: F.max_unpool1d(x(1, 1, 2), given([[[0, 4]]], "int32", False), 2))
    raises(lambda: unpooled(x(1, 1, 4, 4), 2, 2, output_size=[6, 4]))
    raises(lambda: F.lp_pool1d(x(1, 1, 4), 0, 2))
    nn.MaxPool3D(2), nn.AvgPool3D(2), nn.LPPool1d(2, 2), nn.MaxUnPool3D(2), nn.FractionalMaxPool2D(2)
""")
