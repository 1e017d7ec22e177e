"""The operators that most models use."""

import itertools

import numpy as np
from scipy import ndimage, special

from .kit import CASES, INT32, INT64, case, normal, one, positive


def silu(x):
    return x * special.expit(x)


def add_arithmetic():
    x, y, unit = normal(3, 4) * 3, normal(3, 4), positive(3, 4)
    for name in "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh":
        case(name, unit, getattr(np, name.replace("a", "arc", name[0] == "a"))(unit))
    case("acosh", unit + 1, np.arccosh(unit + 1))
    case("atan2", {"X1": x, "X2": y}, np.arctan2(x, y))
    case("lgamma", unit, special.gammaln(unit))
    case("digamma", unit, special.digamma(unit))
    case("erfinv", unit, special.erfinv(unit))
    case("logit", unit, special.logit(unit.clip(0.3, 0.7)), eps=0.3)
    case("stanh", x, 3 * np.tanh(2 * x), scale_a=2.0, scale_b=3.0)
    for name in "fmax", "fmin", "heaviside":
        case(f"elementwise_{name}", {"X": x.round(), "Y": y}, getattr(np, name)(x.round(), y))
    case("tanh_shrink", x, x - np.tanh(x))
    case("hard_shrink", x, x * (abs(x) > 2), threshold=2.0)
    case("softshrink", x, x - x.clip(-2, 2), **{"lambda": 2.0})
    case("thresholded_relu", x, x * (x > 2), threshold=2.0)
    case("relu6", x * 3, (x * 3).clip(0, 6))
    case("relu6", x, x.clip(0, 2), gone=True, threshold=2.0)
    case("brelu", x * 20, (x * 20).clip(0, 24))
    case("selu", x, 1.050701 * np.where(x > 0, x, 1.6732632 * np.expm1(x)))
    case("mish", x, x * np.tanh(np.logaddexp(0, x)))
    case(
        "mish", abs(x), abs(x) * np.tanh(np.where(abs(x) > 1, abs(x), np.logaddexp(0, abs(x)))), threshold=1.0
    )
    case("swiglu", {"x": x, "y": y}, {"out": silu(x) * y})
    case("swiglu", {"x": x}, {"out": silu(x[:, :2]) * x[:, 2:]})
    case("grad_add", {"X": x, "Y": y}, x + y)
    case("transfer_dtype", x, x.astype("int32"), gone=True, out_dtype=INT32)
    case("scale", x, x + 2, bias=2.0)
    case("pow", x, x**3, factor=3.0)
    case("pow", {"X": unit, "FactorTensor": one(2.5)}, unit**2.5)
    case("sum", {"X": [("a", x), ("b", normal(0)), ("c", y)]}, x + y, gone=True)
    case("fused_softmax_mask", {"X": x, "Mask": y[:1]}, special.softmax(x + y[:1], -1), gone=True)
    z = x.T @ y + y[0]
    gelu = z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2
    for name, out in {"none": z, "relu": z.clip(0), "gelu": gelu}.items():
        case("fused_gemm_epilogue", {"X": x, "Y": y, "Bias": y[0]}, out, True, trans_x=True, activation=name)


def add_creation():
    x = normal(3, 4)
    case("fill", {}, np.array([[1, 2], [3, 4]]), True, shape=[2, 2], value=[1.0, 2.0, 3.0, 4.0], dtype=INT64)
    case("fill_any", x, np.full((3, 4), 2.5), value=2.5)
    case("fill_any", x, np.full((3, 4), 2.5), gone=True, value_float=2.5)
    case("fill_any_like", x, x * 0)
    case("fill_constant_batch_size_like", {"Input": x}, np.full((3, 2), 7.0), shape=[-1, 2], str_value="7")
    case("empty", {}, np.zeros((2, 3)), gone=True, shape=[2, 3])
    case("empty_like", x, x * 0, gone=True)
    case("eye", {}, np.eye(3), num_rows=3)
    case("is_empty", x, np.array(False))
    case("is_empty", x[:0], np.array(True))


def add_movement():
    x, tall, image = normal(2, 1, 3), normal(8, 3), normal(4, 8, 2, 3)
    case("flatten", x, x.reshape(2, 3), gone=True, axis=2)
    case("squeeze", x, x[:, 0], gone=True, axes=[1])
    case("unsqueeze", x, x[None], gone=True, axes=[0])
    case("expand", x, np.tile(x, (2, 3, 1)), expand_times=[2, 3, 1])
    case("concat", {"X": [("a", x), ("b", x * 2)]}, np.concatenate([x, x * 2]))
    case("split", x, {"Out": [("a", x[:1]), ("b", x[1:])]}, num=2)
    case("pad", tall, np.pad(tall, [(1, 0), (0, 2)]), paddings=[1, 0, 0, 2])
    case("tril", tall, np.tril(tall, -1), gone=True, diagonal=-1)
    case("triu", tall, np.triu(tall, -1), gone=True, diagonal=-1)
    counts = np.array([2, 0, 1])
    case("repeat_interleave", tall, tall.repeat(2, 1), Repeats=2, dim=1)
    case("repeat_interleave", {"X": tall, "RepeatsTensor": counts}, tall.repeat(counts, 1), dim=1)
    case("diagonal", {"Input": image}, image.diagonal(1, 3, 1), offset=1, axis1=3, axis2=1)
    for array, wrap in (tall, False), (tall, True), (tall.T, False), (normal(3, 3, 3), True):
        np.fill_diagonal(filled := array.copy(), 9, wrap)
        case("fill_diagonal", array, filled, value=9.0, wrap=wrap)
    case("fill_diagonal", tall, np.where(np.eye(8, 3, 1), 9, tall), value=9.0, offset=1)
    filled, y = image.copy(), normal(8, 2, 2)
    filled[[0, 1], :, :, [1, 2]] = y.transpose(2, 0, 1)
    case("fill_diagonal_tensor", {"X": image, "Y": y}, filled, offset=1, dim1=0, dim2=3)
    shifted = image.copy()
    shifted[:, :4] = 0
    shifted[1::2, :2], shifted[::2, 2:4] = image[::2, :2], image[1::2, 2:4]
    case("temporal_shift", image, shifted, seg_num=2)
    case("temporal_shift", *(np.moveaxis(z, 1, 3) for z in (image, shifted)), seg_num=2, data_format="NHWC")


def add_indexing():
    ids, table = np.array([[2], [0], [1], [2]]), normal(3, 4)
    case("lookup_table", {"Ids": ids, "W": table}, table[ids[:, 0]] * (ids != 1), padding_idx=1)
    case("one_hot", ids, np.eye(3)[ids[:, 0]], gone=True, depth=3)
    case("one_hot_v2", ids, np.eye(3, 2)[ids], gone=True, depth=2, allow_out_of_range=True)
    case("shard_index", ids * 3, np.array([[2], [-1], [-1], [2]]), index_num=7, nshards=2, shard_id=1)
    np.put_along_axis(put := table.copy(), ids[:3], 5, 1)
    inputs = {"Input": table, "Index": ids[:3], "Value": np.full((3, 1), 5, "float32")}
    case("put_along_axis", inputs, {"Result": put}, Axis=1)
    case("put_along_axis", inputs, {"Result": put}, Axis=1, Reduce="add", Include_self=False)


def add_reduction():
    x = normal(3, 5)
    x[1, 2] = 0
    case("arg_max", x, x.argmax(0), axis=0)
    case("cumsum", x, x.cumsum(-1))
    case("top_k_v2", x, {"Out": x.max(1)[:, None], "Indices": x.argmax(1)[:, None]})
    length = np.linalg.norm(x, axis=0, keepdims=True)
    case("norm", x, {"Out": x / length, "Norm": length}, axis=0)
    case("cumprod", x, x.cumprod(1), dim=-1)
    case("cumprod", x, np.array([x[1] * x[2], x[2], np.ones(5)]), dim=0, exclusive=True, reverse=True)
    case("cumsum", x, x.ravel().cumsum() - x.ravel(), flatten=True, exclusive=True)
    case("logcumsumexp", x, np.logaddexp.accumulate(x[::-1])[::-1], axis=0, reverse=True)
    case("kthvalue", x, {"Out": np.sort(x)[:, 1], "Indices": x.argsort()[:, 1]}, k=2)
    case("mode", np.array([[2, 1, 2, 0]]), {"Out": np.array([2]), "Indices": np.array([2])})
    case("searchsorted", {"SortedSequence": np.sort(x[0]), "Values": x}, np.sort(x[0]).searchsorted(x))
    case("diag_embed", {"Input": x[0]}, np.diag(x[0], 1), offset=1)
    case("crop_tensor", x, x[1:, 2:4], shape=[-1, 2], offsets=[1, 2])
    case(
        "multiplex",
        {"X": [("a", x), ("b", -x)], "Ids": np.array([[1], [0], [1]], "int32")},
        x * [[-1], [1], [-1]],
    )


def add_normalization():
    x, scale, bias, mean, variance = normal(2, 4, 3, 2), normal(4), normal(4), normal(4), positive(4)
    affine = {"X": x, "Scale": scale, "Bias": bias}

    def standard(z, axes):
        return (z - z.mean(axes, keepdims=True)) / np.sqrt(z.var(axes, keepdims=True) + 1e-5)

    def scaled(z):
        return z * scale[:, None, None] + bias[:, None, None]

    def saved(axes):
        return {"SavedMean": x.mean(axes).ravel(), "SavedVariance": (x.var(axes).ravel() + 1e-5) ** -0.5}

    case("affine_channel", affine, scaled(x), data_layout="NCHW")
    case("affine_channel", affine | {"X": x.swapaxes(1, 3)}, scaled(x).swapaxes(1, 3), data_layout="NHWC")
    axes, inputs = (0, 2, 3), affine | {"Mean": mean, "Variance": variance}
    outputs = {"MeanOut": 0.7 * mean + 0.3 * x.mean(axes), "VarianceOut": 0.7 * variance + 0.3 * x.var(axes)}
    outputs |= {"Y": scaled(standard(x, axes))} | saved(axes)
    case("batch_norm", inputs, outputs, momentum=0.7)
    case("batch_norm", inputs | {"MomentumTensor": one(0.7)}, outputs, gone=True)
    case("instance_norm", affine, {"Y": scaled(standard(x, (2, 3)))} | saved((2, 3)))
    rows = x.reshape(2, 2, -1)
    outputs = {"Y": scaled(standard(rows, 2).reshape(x.shape)), "Mean": rows.mean(2), "Variance": rows.var(2)}
    case("group_norm", affine, outputs, groups=2)
    outputs = {"Y": standard(x, (2, 3)), "Mean": x.mean((2, 3)), "Variance": x.var((2, 3))}
    case("layer_norm", x, outputs, begin_norm_axis=2)
    factor = ((rows**2).mean(2) + 1e-5) ** -0.5
    outputs = {"y": rows * factor[..., None] * (weight := normal(12)), "invvar": factor}
    case("rms_norm", {"x": rows, "scale": weight}, outputs, gone=True, normalized_shape=[12])


def add_training():
    x, y, label, weight = normal(4, 3), normal(4, 3), np.array([2, 0, 1, 2]), positive(3)
    gap = abs(y - x)
    case("huber_loss", {"X": x, "Y": y}, np.where(gap < 1, gap**2 / 2, gap - 0.5), gone=True)
    p, q = positive(2, 4, 1)
    losses = -q * np.log(p + 1e-4) - (1 - q) * np.log(1 - p + 1e-4)
    case("log_loss", {"Predicted": p, "Labels": q}, {"Loss": losses}, epsilon=1e-4)
    shares = weight[label] * (label != 1)
    outputs = {"Out": -(x[range(4), label] * shares).sum() / shares.sum(), "Total_weight": shares.sum()}
    case("nll_loss", {"X": x, "Label": label, "Weight": weight}, outputs, ignore_index=1)
    case("squared_l2_norm", x, one((x**2).sum()))
    case("clip_by_norm", x, x / np.linalg.norm(x), max_norm=1.0)
    case("clip_by_norm", x, x, max_norm=99.0)
    inputs = {"Out": x[:, :2], "Indices": np.array([[2, 0], [1, 2], [0, 1], [1, 2]]), "Label": label[:, None]}
    case("accuracy", inputs, {"Accuracy": np.array(0.75), "Correct": np.array(3), "Total": np.array(4)})
    outputs = {"Out": [("c", x / 4), ("d", y / 4)], "FoundInfinite": one(False, bool)}
    case("check_finite_and_unscale", {"X": [("a", x), ("b", y)], "Scale": one(4)}, outputs)
    inputs = {"X": [("a", x), ("b", one(np.inf))], "Scale": one(4)}
    case("check_finite_and_unscale", inputs, {"FoundInfinite": one(True, bool)})
    rule = {"incr_every_n_steps": 3, "decr_every_n_nan_or_inf": 2, "incr_ratio": 2.0, "decr_ratio": 0.25}
    # Whether it overflowed and whether to stop; then the scale and the two counts, before and after.
    for failed, stop, before, after in [
        (False, False, (8, 1, 1), (8, 2, 0)), (False, False, (8, 2, 0), (16, 0, 0)),
        (True, False, (8, 2, 0), (8, 0, 1)), (True, False, (8, 0, 1), (2, 0, 0)),
        (True, False, (2, 0, 1), (1, 0, 0)), (False, False, (3e38, 2, 0), (3e38, 0, 0)),
        (True, True, (8, 0, 1), (8, 0, 1)),
    ]:  # fmt: skip
        before, after = (map(one, state, ("float32", "int32", "int32")) for state in (before, after))
        inputs = dict(zip(("PrevLossScaling", "InGoodSteps", "InBadSteps"), before))
        outputs = dict(zip(("LossScaling", "OutGoodSteps", "OutBadSteps"), after))
        inputs |= {"X": [("a", x)], "FoundInfinite": one(failed, bool)}
        case(
            "update_loss_scaling",
            inputs,
            outputs | {"Out": [("b", x * (not failed))]},
            stop_update=stop,
            **rule,
        )


def add_steps():
    p, g, m, v, u = normal(2, 3), normal(2, 3), normal(2, 3) / 9, positive(2, 3), positive(2, 3)

    def step(kind, old, new, change, gone=False, **attrs):
        inputs = {"Param": p, "Grad": g, "LearningRate": one(0.1)} | old
        outputs = {f"{slot}Out": x for slot, x in ({"Param": p - 0.1 * change} | new).items()}
        case(kind, inputs, outputs, gone, **attrs)

    step("sgd", {}, {}, g)
    halves = {"Param": p.astype("float16"), "Grad": np.ones(p.shape, "float16"), "MasterParam": p}
    step("sgd", halves, {"MasterParam": p - 0.1}, 1, gone=True, multi_precision=True)
    step("momentum", {"Velocity": m}, {"Velocity": m / 2 + g}, m / 2 + g, mu=0.5)
    step("adagrad", {"Moment": v}, {"Moment": v + g**2}, g / (np.sqrt(v + g**2) + 0.1), epsilon=0.1)
    power = 0.8 * v + 0.2 * g**2
    change = g * np.sqrt((u + 0.1) / (power + 0.1))
    new = {"AvgSquaredGrad": power, "AvgSquaredUpdate": 0.8 * u + 0.2 * change**2}
    step("adadelta", {"AvgSquaredGrad": v, "AvgSquaredUpdate": u}, new, change, rho=0.8, epsilon=0.1)
    for centered in False, True:
        mean = 0.8 * m + 0.2 * g if centered else m
        speed = u / 2 + 0.1 * g / np.sqrt(power - centered * mean**2 + 0.1)
        old, new = (
            dict(zip(("Moment", "MeanSquare", "MeanGrad"), x)) for x in ((u, v, m), (speed, power, mean))
        )
        step("rmsprop", old, new, speed * 10, decay=0.8, epsilon=0.1, momentum=0.5, centered=centered)
    first, settings = 0.7 * m + 0.3 * g, {"beta1": 0.7, "beta2": 0.8, "epsilon": 0.1}
    peak = np.maximum(abs(g), 0.8 * v + 0.1)
    old = {"Moment": m, "InfNorm": v, "Beta1Pow": one(0.5)}
    step("adamax", old, {"Moment": first, "InfNorm": peak}, first / 0.5 / peak, **settings)
    old = {"Moment1": m, "Moment2": v, "Beta1Pow": one(0.5), "Beta2Pow": one(0.6)}
    new = {"Moment1": first, "Moment2": power, "Beta1Pow": one(0.35), "Beta2Pow": one(0.48)}

    def direction(power):
        return first / 0.5 / (np.sqrt(power / 0.4) + 0.1)

    step("adam", old, new, direction(power), **settings)
    step("adam", old | {f"{k.title()}Tensor": one(x) for k, x in settings.items()}, new, direction(power))
    peak = np.maximum(u, power)
    step(
        "adam", old | {"Moment2Max": u}, new | {"Moment2Max": peak}, direction(peak), amsgrad=True, **settings
    )
    step("adamw", old, new, direction(power) + 0.2 * p, with_decay=True, coeff=0.2, **settings)
    decayed = direction(power) + 0.2 * p
    step(
        "lamb", old, new, decayed * np.linalg.norm(p) / np.linalg.norm(decayed), weight_decay=0.2, **settings
    )
    step("lamb", old, new, direction(power), weight_decay=0.0, **settings)
    left = dict.fromkeys(["Beta1Pow", "Beta2Pow"], np.zeros(0))
    step("adam", old, new | left, direction(power), gone=True, use_global_beta_pow=True, **settings)
    step("adam", old | {"SkipUpdate": one(True, bool)}, old, 0)
    step("lamb", old | {"SkipUpdate": one(True, bool)}, old, 0, weight_decay=0.2)


def patches(x, kernel, strides, sides, dilations=1, fill=0):
    """`[N, C, *positions, *kernel]`."""
    axes, dilations = range(2, x.ndim), np.broadcast_to(dilations, len(kernel))
    padded = np.pad(x, [(0, 0), (0, 0), *sides], constant_values=fill)
    found = np.lib.stride_tricks.sliding_window_view(padded, (np.array(kernel) - 1) * dilations + 1, axes)
    return found[:, :, *(slice(None, None, n) for n in (*strides, *dilations))]


def add_windows():
    image, x, weight = normal(2, 2, 4, 5), normal(2, 4, 5, 4, 6), normal(6, 2, 2, 3, 2)
    columns = patches(image, (2, 3), (2, 1), [(1, 2), (0, 1)], (2, 1)).transpose(0, 1, 4, 5, 2, 3)
    window = {"kernel_sizes": [2, 3], "strides": [2, 1], "paddings": [1, 0, 2, 1], "dilations": [2, 1]}
    case("unfold", image, {"Y": columns.reshape(2, 12, -1)}, **window)

    def convolved(*window):
        seen = patches(x, (2, 3, 2), *window)
        parts = map(np.einsum, ["ncdhwijk,ocijk->nodhw"] * 2, np.split(seen, 2, 1), np.split(weight, 2))
        return np.concatenate(list(parts), 1)

    y, inputs = convolved((2, 1, 2), [(1, 0), (1, 1), (0, 2)], (2, 1, 1)), {"Input": x, "Filter": weight}
    window = {"strides": [2, 1, 2], "paddings": [1, 0, 1, 1, 0, 2], "dilations": [2, 1, 1], "groups": 2}
    case("conv3d", inputs, {"Output": y}, **window)
    last = inputs | {"Input": np.moveaxis(x, 1, 4)}
    case("conv3d", last, {"Output": np.moveaxis(y, 1, 4)}, data_format="NDHWC", **window)
    y = convolved((2, 1, 2), [(0, 1), (1, 1), (0, 0)])
    case("conv3d", inputs, {"Output": y}, padding_algorithm="SAME", **window)
    seen, cells = patches(x, (3, 2, 2), (2, 1, 2), [(1, 1), (0, 0), (1, 1)], fill=np.nan), (5, 6, 7)
    window = {"ksize": [3, 2, 2], "strides": [2, 1, 2], "paddings": [1, 0, 1]}
    case("pool3d", x, np.nanmax(seen, cells), pooling_type="max", **window)
    case("pool3d", x, np.nanmean(seen, cells), pooling_type="avg", **window)
    case("pool3d", x, np.nansum(seen, cells) / 12, pooling_type="avg", exclusive=False, **window)
    y = x.reshape(2, 4, 5, 2, 2, 2, 3).mean((2, 4, 6))[:, :, None]
    case("pool3d", x, y, pooling_type="avg", ksize=[1, 2, 2], adaptive=True)
    y = x.max((1, 2, 3), keepdims=True)
    case("pool3d", x, y, pooling_type="max", ksize=[1, 1, 1], global_pooling=True, data_format="NDHWC")
    filters = normal(2, 2, 1, 1)
    for kind, axes in ("conv2d", "oc"), ("conv2d_transpose", "co"):
        y = np.einsum(f"nchw,{axes}->nohw", image, filters[..., 0, 0])
        case(kind, {"Input": image, "Filter": filters}, {"Output": y})
    y = patches(image, (2, 2), (1, 1), [(0, 0)] * 2).max((4, 5))
    case("max_pool2d_with_index", image, y, ksize=[2, 2])
    y = image[:, :, [0, 1, 1, 2, 2, 3]][..., [0, 2, 4]]
    case("nearest_interp_v2", image, y, interp_method="nearest", out_h=6, out_w=3)


def read(image, rows, columns, mode="grid-constant", order=1):
    """Each plane of one image at these coordinates."""
    points = np.broadcast_arrays(rows, columns)
    return np.array([ndimage.map_coordinates(plane, points, order=order, mode=mode) for plane in image])


def add_sampling():
    x, grid, sizes = normal(2, 4, 5, 6), normal(2, 3, 4, 2), np.array([6, 5])
    for corners, order in itertools.product((True, False), (1, 0)):
        places = (grid + 1) / 2 * (sizes - 1) if corners else (grid + 1) / 2 * sizes - 0.5
        edges = {
            "zeros": "grid-constant",
            "border": "nearest",
            "reflection": "mirror" if corners else "reflect",
        }
        for padding, mode in edges.items():
            y = np.array([read(image, at[..., 1], at[..., 0], mode, order) for image, at in zip(x, places)])
            attrs = {"mode": "bilinear" if order else "nearest", "padding_mode": padding}
            case("grid_sampler", {"X": x, "Grid": grid}, {"Output": y}, align_corners=corners, **attrs)

    weight, offset, mask = normal(2, 2, 2, 3), normal(2, 2, 2, 3, 2, 3, 2), positive(2, 2, 2, 3, 3, 2)
    window = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2], "groups": 2, "deformable_groups": 2}
    for kind, shares in ("deformable_conv", mask), ("deformable_conv_v1", np.ones_like(mask)):
        y, (rows, columns) = np.zeros((2, 2, 3, 2)), np.indices((3, 2))
        for n, group, i, j in np.ndindex(2, 2, 2, 3):
            down, across = offset[n, group, i, j]
            seen = read(x[n, 2 * group : 2 * group + 2], rows * 2 - 1 + i + down, columns + 2 * j + across)
            y[n, group] += np.tensordot(weight[group, :, i, j], seen, 1) * shares[n, group, i, j]
        inputs = {"Input": x, "Filter": weight, "Offset": offset.reshape(2, -1, 3, 2)}
        inputs |= {"Mask": mask.reshape(2, -1, 3, 2)} if shares is mask else {}
        case(kind, inputs, {"Output": y}, im2col_step=1, **window)

    boxes = np.array([[1, 0.5, 9, 7], [3, 2, 3.5, 8], [2.2, 1, 19, 9.4]], "float32")
    for aligned, ratio in (False, 2), (True, -1):
        regions = []
        for image, box in zip(x[[0, 1, 1]], boxes / 2 - aligned / 2):
            (width, height), (left, top) = (box[2:] - box[:2]).clip(0 if aligned else 1), box[:2]
            down, across = (ratio, ratio) if ratio > 0 else np.ceil([height / 2, width / 3]).astype(int)
            rows = top + (np.arange(2 * down)[:, None] + 0.5) * height / (2 * down)
            columns = left + (np.arange(3 * across) + 0.5) * width / (3 * across)
            seen = read(image, rows, columns, "nearest") * (rows <= 5) * (columns <= 6)
            regions.append(seen.reshape(4, 2, down, 3, across).mean((2, 4)))
        inputs = {"X": x, "ROIs": boxes, "RoisNum": np.array([1, 2], "int32")}
        attrs = {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5, "sampling_ratio": ratio}
        case("roi_align", inputs, np.array(regions), aligned=aligned, **attrs)
    boxes = np.array([[0, 0, 2, 2], [1, 1, 3, 4], [5, 5, 5, 5]], "float32")
    inputs = {"X": boxes[::2], "Y": boxes}
    case("iou_similarity", inputs, np.array([[1, 1 / 9, 0], [0, 0, 0]]), gone=True)
    case("iou_similarity", inputs, np.array([[1, 4 / 17, 0], [0, 0, 1]]), gone=True, box_normalized=False)


def add_first_detectors():
    # One cell of 10 by 10 pixels. Two by two small boxes lie 5 pixels apart, and a large one is cut off.
    small = [[x - 1, y - 0.25, x + 1, y + 0.25] for y in (2.5, 7.5) for x in (2.5, 7.5)]
    priors = np.float32([*small, [0, 2, 10, 8]]) / 10
    attrs = {
        "densities": [2, 1],
        "fixed_sizes": [1.0, 12.0],
        "fixed_ratios": [4.0],
        "variances": [1.0, 2, 3, 4],
    }
    inputs = {"Input": normal(1, 1, 1, 1), "Image": normal(1, 3, 10, 10)}
    outputs = {"Boxes": priors, "Variances": np.float32([[1, 2, 3, 4]] * 5)}
    case("density_prior_box", inputs, outputs, gone=True, flatten_to_2d=True, **attrs)

    # The background stays, one class moves by a side, and one would grow more than it may.
    codes = np.float32([[0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 9, 0]])
    inputs = {"PriorBox": np.float32([[0, 0, 9, 9]]), "PriorBoxVar": np.full(4, 0.5, "float32")}
    inputs |= {"TargetBox": codes, "BoxScore": np.float32([[0.5, 0.2, 0.3]])}
    decoded = np.float32([[0, 0, 9, 9, 10, 0, 19, 9, -5, 0, 14, 9]])
    outputs = {"DecodeBox": decoded, "OutputAssignBox": decoded[:, 8:]}
    case("box_decoder_and_assign", inputs, outputs, gone=True, box_clip=float(np.log(2)))

    # The second anchor loses its first class to the first anchor. The last level needs no threshold.
    anchors = np.float32([[0, 0, 10, 10], [0, 0, 10, 12]]), np.float32([[20, 20, 60, 60]])
    scores = np.float32([[[0.8, 0.4], [0.7, 0.9]]]), np.float32([[[0.1, 0]]])
    levels = {
        "BBoxes": [np.zeros((1, *x.shape), "float32") for x in anchors],
        "Scores": scores,
        "Anchors": anchors,
    }
    inputs = {slot: [(f"{slot}{n}", x) for n, x in enumerate(xs)] for slot, xs in levels.items()}
    found = np.float32([[2, 0.9, 0, 0, 5, 6], [1, 0.8, 0, 0, 5, 5], [1, 0.1, 10, 10, 24, 19]])
    limits = {"score_threshold": 0.5, "nms_top_k": 9, "keep_top_k": 9, "nms_threshold": 0.5, "nms_eta": 1.0}
    case(
        "retinanet_detection_output",
        inputs | {"ImInfo": np.float32([[40, 50, 2]])},
        found,
        gone=True,
        **limits,
    )


def add_pixels():
    x, cube, theta = normal(1, 4, 2, 2), normal(1, 1, 2, 2, 2), normal(1, 2, 3)
    corners = np.array([[[-1, -1, 1], [1, -1, 1]], [[-1, 1, 1], [1, 1, 1]]])
    case("affine_grid", {"Theta": theta}, {"Output": corners[None] @ theta[0].T}, output_shape=[1, 1, 2, 2])
    case("pixel_unshuffle", x, x.reshape(1, 16, 1, 1), downscale_factor=2)
    case("channel_shuffle", x, x[:, [0, 2, 1, 3]], groups=2)
    window = {"kernel_sizes": [2, 2], "strides": [2, 2], "paddings": [0] * 4, "dilations": [1, 1]}
    case("fold", x.reshape(1, 16, 1), {"Y": x}, output_sizes=[2, 2], **window)
    case("bicubic_interp_v2", x, x, out_h=2, out_w=2, interp_method="bicubic")
    blocks = {"Output": np.kron(cube, cube)}
    case("conv3d_transpose", {"Input": cube, "Filter": cube}, blocks, strides=[2] * 3)
    for kind, image in ("unpool", x[:, :1]), ("unpool3d", cube):
        peak, place = image.max(keepdims=True), image.argmax(keepdims=True).astype("int32")
        twos, wanted = [2] * (image.ndim - 2), image * (image == peak)
        window = {"ksize": twos, "strides": twos, "output_size": twos, "unpooling_type": "max"}
        case(kind, {"X": peak, "Indices": place}, wanted, **window)
    case("max_pool3d_with_index", cube, {"Out": peak, "Mask": place}, ksize=twos)
    a, b, weight = normal(2, 3), normal(2, 4), normal(5, 3, 4)
    products = np.einsum("ni,kij,nj->nk", a, weight, b)
    case("bilinear_tensor_product", {"X": a, "Y": b, "Weight": weight}, products)
    left, values, right = np.linalg.svd(a)
    case("spectral_norm", {"Weight": a, "U": left[:, 0].copy(), "V": right[0]}, a / values[0])


def add_precedence():
    """Operands and attributes that overrule one another, and defaults that are easy to mistake."""
    x, label, weight = normal(3, 4), positive(3, 4), positive(3, 4) * 3
    losses = (1 - label) * x + weight * np.logaddexp(0, -x)
    case("sigmoid_cross_entropy_with_logits", {"X": x, "Label": label, "pos_weight": weight}, losses)
    case("scale", {"X": x, "BiasTensor": one(10)}, x * 2 + 10, scale=2.0, bias=1.0)
    case("scale", {"X": x, "BiasTensor": one(10)}, (x + 10) * 2, scale=2.0, bias_after_scale=False)
    case("reduce_amax", x, x.max(0))
    case("reduce_any", x > 1, (x > 1).any(0))
    case("tril_triu", x, np.triu(x))
    case("split", x, {"Out": [("a", x[:, :1]), ("b", x[:, 1:])]}, num=2, sections=[1, 3], axis=1)
    outputs = {"Out": -x[:, 0], "Total_weight": np.float32(0)}
    case("nll_loss", {"X": x, "Label": np.zeros(3, "int64")}, outputs, reduction="none")
    ramp, three = np.arange(10, dtype="float32"), one(3, "int32")
    image, size = np.tile(ramp, (1, 1, 10, 1)), np.array([3, 3], "int32")
    for version, scale in ("", 0.4), ("_v2", [0.4, 0.4]):
        for method, steps in ("bilinear", [0, 2.5, 5]), ("nearest", [0, 2, 5]):
            kind, wanted = f"{method}_interp{version}", np.tile(np.float32(steps), (1, 1, 3, 1))
            placing = {"interp_method": method, "align_corners": False}
            case(kind, {"X": image, "OutSize": size}, wanted, scale=scale, **placing)
            case(kind, {"X": image, "OutSize": size, "Scale": one(0.4)}, wanted, **placing)
    inputs = {"X": ramp[None, None], "SizeTensor": [("width", three)]}
    placing = {"interp_method": "linear", "align_corners": False, "scale": [0.4]}
    case("linear_interp_v2", inputs, np.float32([[[0, 10 / 3, 20 / 3]]]), **placing)


def add_oldest():
    x, weight, bias = normal(2, 6, 3, 2), normal(36, 5), normal(5)
    wanted = np.maximum(x.reshape(2, 36) @ weight + bias, 0)
    case("fc", {"Input": x, "W": weight, "Bias": bias}, wanted, activation_type="relu")
    squares = ndimage.convolve1d(x**2, np.ones(3), 1, mode="constant")
    case("lrn", x, {"Out": x / (2 + 0.3 * squares) ** 0.75, "MidOut": 2 + 0.3 * squares}, n=3, alpha=0.3)
    case("shuffle_channel", x, x[:, [0, 3, 1, 4, 2, 5]], group=2)
    case("maxout", x, x.reshape(2, 3, 2, 3, 2).max(2), groups=2)
    case("reverse", x, x[:, ::-1], axis=[1])
    case("memcpy", x, x, dst_place_type=0)
    for mode in "constant", "edge", "reflect":
        wanted = np.pad(x, [(0, 0), (0, 0), (2, 0), (0, 1)], mode)
        case("pad2d", x, wanted, gone=True, paddings=[2, 0, 0, 1], mode=mode)
    case("equal_all", {"X": x, "Y": x + 1}, np.array(False))
    case("lerp", {"X": x, "Y": x * 3, "Weight": one(0.5)}, x * 2)
    for maxlen, width in (-1, 3), (4, 4):
        wanted = (np.arange(width) < [[1], [3]]).astype("int64")
        case("sequence_mask", np.int64([1, 3]), {"Y": wanted}, maxlen=maxlen, out_dtype=INT64)
    codes, magnitudes = np.int8([[0, 5], [-128, -1]]), positive(128)
    wanted = magnitudes[[[0, 5], [0, 127]]] * np.float32([[1], [-1]])
    case("dequantize_log", {"X": codes, "Dict": magnitudes}, wanted)
    put = {"x": bias, "indices": [("at", np.int64([4, 0]))], "value": np.float32([8, 9])}
    case("index_put", put, {"out": np.float32([9, *bias[1:4], 8])})
    spread = [("c", np.broadcast_to(bias, (36, 5))), ("d", weight)]
    case("broadcast_tensors", {"X": [("a", bias), ("b", weight)]}, {"Out": spread})
    beams = {"Ids": np.int64([[[1, 2]], [[3, 4]]]), "Parents": np.int64([[[0, 0]], [[1, 0]]])}
    case("gather_tree", beams, np.int64([[[2, 1]], [[3, 4]]]))


for add in (
    add_arithmetic, add_creation, add_movement, add_indexing, add_reduction, add_normalization, add_training,
    add_steps, add_windows, add_sampling, add_pixels, add_precedence, add_oldest, add_first_detectors,
):  # fmt: skip
    add()
COMMON = CASES.copy()  # the first family; it also runs on the XPU, and is fuzzed
