"""Special functions, and the rarer operators that make, pick, pool or combine."""

import numpy as np
from scipy import special

from .kit import INT32, case, normal, one, positive

x, y, unit = normal(3, 4), normal(3, 4), positive(3, 4)

for name in "gammaln", "i0", "i0e", "i1", "i1e":
    case(name, {"x": unit}, {"out": getattr(special, name)(unit)})
case("polygamma", {"x": unit + 1}, {"out": special.polygamma(2, unit + 1)}, n=2)
case("gammaincc", {"x": unit, "y": abs(y)}, {"out": special.gammaincc(unit, abs(y))})
for name in "copysign", "nextafter":
    case(name, {"x": x, "y": y}, {"out": getattr(np, name)(x, y)})
case("soft_relu", x, np.logaddexp(0, x.clip(-1, 1)), gone=True, threshold=1.0)
slopes = np.where(x < 0, 0.2, 1)
case("rrelu", x, {"Out": x * slopes, "Noise": slopes}, lower=0.1, upper=0.3, is_test=True)
case("argsort", np.float32(3), {"Out": np.float32(3), "Indices": np.int64(0)})
case("l1_norm", x, abs(x).sum())
case("mean_all", x, x.mean(), gone=True)
case("reduce_as", {"x": x, "target": y[0]}, {"out": x.sum(0)})
case(
    "nanmedian",
    np.where(x > 1, np.nan, x),
    np.nanmedian(np.where(x > 1, np.nan, x), 1),
    axis=[1],
    keepdim=False,
)
steps = np.float32([1, 3, 2, 4])
case("cummax", {"x": steps}, {"out": np.float32([1, 3, 3, 4]), "indices": np.int64([0, 1, 1, 3])})
case("cummin", {"x": -steps}, {"out": -np.float32([1, 3, 3, 4]), "indices": np.int64([0, 1, 1, 3])})
pair = {"Input": x, "Other": y}
case("isclose", pair, np.isclose(x, y, 0.5, 0.25), rtol="0.5", atol="0.25")
case("allclose", pair | {"Rtol": one(0, "float64"), "Atol": one(99, "float64")}, np.array(True))
case("allclose", pair, np.array(False))

bounds = {"Start": one(1), "Stop": one(3), "Num": one(3, "int32"), "Base": one(2)}
case("logspace", bounds, np.int32([2, 4, 8]), dtype=INT32)
case("tril_indices", {}, {"out": np.array(np.tril_indices(3, -1, 4))}, rows=3, cols=4, offset=-1)
case("triu_indices", {}, {"out": np.array(np.triu_indices(3, 1, 4))}, row=3, col=4, offset=1)
case("seed", {}, one(7), seed=7)
diagonal = {"min": 2.0, "max": 2.000001, "diag_num": 2, "diag_step": 4, "diag_val": 5.0}
wanted = 2 + 3 * np.eye(3, 4) * [[1], [1], [0]]
case("uniform_random", {}, wanted, shape=[3, 4], **diagonal)
case("uniform_random_inplace", x, wanted, gone=True, **diagonal)
case("binomial", {"count": steps, "prob": np.float32([1, 0, 1, 1])}, {"out": steps * [1, 0, 1, 1]})
case("gumbel_softmax", np.eye(3, dtype="float32") * 99, np.eye(3), hard=True)

both = {"X": [("a", x), ("b", y)]}
case("partial_concat", both, np.hstack([x[:, 1:3], y[:, 1:3]]), start_index=-3, length=2)
case("partial_sum", both, (x + y)[:, 1:], start_index=1)
turning = {"trans_axis": [1, 0], "flatten_axis": 1, "concat_axis": 1}
case("fusion_transpose_flatten_concat", both, np.hstack([x.T, y.T]), gone=True, **turning)
for functions, inner, outer in [
    (["elementwise_add", "scale"], 2 * y[0], x + 2 * y[0]),
    (["relu", "elementwise_add"], x + y[0], (x + y[0]).clip(0)),
    (["elementwise_mul", "tanh"], np.tanh(y[0]), x * np.tanh(y[0])),
]:
    settings = {"functor_list": functions, "scale": 2.0, "save_intermediate_out": True}
    case(
        "fused_elemwise_activation", {"X": x, "Y": y[0]}, {"Out": outer, "IntermediateOut": inner}, **settings
    )

case(
    "c_embedding",
    {"W": x, "Ids": np.int64([1, 2, 4, 5])},
    np.stack([0 * x[0], x[0], x[2], 0 * x[0]]),
    start_index=2,
)
codes = np.uint8([[0, 64, 128, 255], [8, 16, 32, 64]])
table = {"W": np.hstack([np.float32([[1, 3], [0, 256]]), codes.view("float32")]), "Ids": np.int64([[1], [0]])}
case("lookup_table_dequant", table, np.stack([codes[1], 1 + codes[0] / 128]))

image, volume = normal(1, 2, 4, 4), normal(1, 1, 4, 4, 4)
tiles, halving = image.reshape(1, 2, 2, 2, 2, 2), {"kernel_size": [2, 2], "strides": [2, 2]}
case("transfer_layout", image, image.transpose(0, 2, 3, 1), src_layout=2, dst_layout=1)
case(
    "lp_pool2d",
    {"x": image},
    {"out": (tiles**2).sum((3, 5)) ** 0.5},
    norm_type=2.0,
    pooling_type="lp",
    **halving,
)
case("max_pool2d_v2", {"x": image}, {"out": tiles.max((3, 5))}, gone=True, **halving)
case("fractional_max_pool2d", {"x": image}, {"out": tiles.max((3, 5))}, output_size=[2, 2], random_u=0.3)
wanted = volume.reshape(1, 1, *[2] * 6).max((3, 5, 7))
case("fractional_max_pool3d", {"x": volume}, {"out": wanted}, output_size=[2] * 3, random_u=0.3)
causal = np.where(np.tri(4), image, -np.inf)
case("fused_softmax_mask_upper_triangle", image, special.softmax(causal, 3), gone=True)
query = image[:, :1, :2]
pattern = {"Offset": np.int32([[[0, 1, 3]]]), "Columns": np.int32([[[0, 0, 1]]])}
wanted = special.softmax(np.where(np.tri(2), query @ query.swapaxes(2, 3) / 2, -np.inf), 3) @ query
case("sparse_attention", dict.fromkeys("QKV", query) | pattern, wanted, gone=True)
regions = {"X": np.concatenate([image, -image]), "ROIs": (np.float32([[0, 0, 3, 3]] * 2), [[1, 1]])}
planes = regions["X"].reshape(2, 2, 1, 1, 16)
case("roi_pool", regions, {"Out": planes.max(4), "Argmax": planes.argmax(4)})
# Both flags together ask for as many bins as there are cells.
both = {"global_pooling": True, "adaptive": True}
case("max_pool2d_with_index", image, image, ksize=[2, 2], **both)
case("max_pool3d_with_index", volume, volume, ksize=[2, 2, 2], **both)
case("pool2d", image, image, ksize=[2, 2], pooling_type="avg", **both)
case("pool3d", volume, volume, ksize=[2, 2, 2], pooling_type="avg", **both)
