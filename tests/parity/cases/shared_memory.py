"""Which results are their inputs, and which share memory with them. Real writes find that out."""

import operator
from copy import copy, deepcopy  # noqa: F401

from kit import F, array, compare, np, paddle

D, T = paddle.distribution, paddle.vision.transforms
_inputs = []


def t(*shape, dtype="float32"):
    """If it is a matrix, it is far from singular."""
    elements = array(*shape, low=0.1, high=0.2, dtype=dtype)
    if len(shape) == 2:
        elements += 0.6 * np.eye(*shape, dtype=dtype)
    _inputs.append(paddle.to_tensor(elements))
    return _inputs[-1]


def z(*shape):
    return t(*shape, dtype="complex64")


def index(*shape):
    _inputs.append(paddle.to_tensor(np.ones(shape, "int64")))
    return _inputs[-1]


def evaluating(layer):
    layer.eval()
    return layer


def fill(x, number):
    if x.ndim:
        x[...] = paddle.full(x.shape, number, x.dtype)
    else:
        x.fill_(number)


def changes(watched, written):
    before = watched.numpy().tobytes()
    fill(written, 7)
    return watched.numpy().tobytes() != before


def relation(result):
    """How the first tensor of a result stands to the inputs that were made for it."""
    inputs, _inputs[:] = _inputs[:], []
    while isinstance(result, list | tuple):
        result = result[0]
    if any(result is x for x in inputs):
        return "itself"
    shows = any([changes(result, x) for x in inputs])  # noqa: C419
    if 0 in result.shape:
        return "apart"
    before = [x.numpy().tobytes() for x in inputs]
    fill(result, 3)
    reaches = before != [x.numpy().tobytes() for x in inputs]
    return {(True, True): "view", (False, False): "apart"}.get((shows, reaches), "one way")


def named(name):
    return getattr(F, name[2:]) if name[:2] == "F." else operator.attrgetter(name)(paddle)


def among(call, names):
    """Those of the functions whose results are not apart from their inputs."""
    found = {name: relation(call(named(name))) for name in names.split()}
    return {name: kind for name, kind in found.items() if kind != "apart"}


def each(expressions):
    compare(
        "\n".join(f"relation({x.strip()})" for x in expressions.replace(";", "\n").split("\n") if x.strip())
    )


def after(write, x):
    write(x)
    return x


def through_view(name, *arguments, dtype="float32"):
    """A tensor, after an in-place function on a part of it."""
    x = paddle.to_tensor(array(2, 2, 2, low=0, high=3).round().astype(dtype))
    getattr(x[1], name)(*arguments)
    return x


def sees_array(make):
    elements = np.zeros(3, "float32")
    x = make(elements)
    elements[0], x[1] = 1, 2
    return x, elements


def set_from(elements, **options):
    x = paddle.ones([3])
    other = x.detach()
    x.get_tensor().set(elements, paddle.CPUPlace(), **options)
    return other


def made_from(take, x):
    y = paddle.zeros([2])
    take(y, x)
    return y


compare("""
    among(lambda f: f(t(2, 2)), 'F.celu F.elu F.gelu F.glu F.gumbel_softmax F.hardshrink F.hardsigmoid
        F.hardswish F.hardtanh F.instance_norm F.label_smooth F.leaky_relu F.log_sigmoid F.log_softmax
        F.logsigmoid F.mish F.normalize F.pdist F.relu F.relu6 F.rrelu F.selu F.sigmoid F.silu F.softmax
        F.softplus F.softshrink F.softsign F.swiglu F.swish F.tanh F.tanhshrink F.thresholded_relu abs acos
        acosh add_n all amax amin angle any argmax argmin argsort argwhere as_tensor asarray asin asinh assign
        atan atanh atleast_1d atleast_2d atleast_3d block_diag ceil clamp clip clone column_stack compat.max
        compat.median compat.min compat.nanmedian compat.slogdet compat.sort compat.unique conj cos cosh
        count_nonzero crop cummax cummin cumprod cumsum cumulative_trapezoid deg2rad diag diag_embed diagflat
        diagonal diff dstack eigvalsh erf erfinv exp expm1 fft.fft fft.fft2 fft.fftn fft.fftshift fft.hfft
        fft.hfft2 fft.hfftn fft.ifft fft.ifft2 fft.ifftn fft.ifftshift fft.ihfft fft.ihfft2 fft.ihfftn
        fft.irfft fft.irfft2 fft.irfftn fft.rfft fft.rfft2 fft.rfftn flatten floor frac frexp gammaln
        histogram histogram_bin_edges histogramdd hstack i0 i0e i1 i1e inverse isfinite isinf isnan isneginf
        isposinf isreal linalg.cholesky_inverse linalg.cond linalg.corrcoef linalg.cov linalg.det
        linalg.diagonal linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh linalg.inv linalg.lu
        linalg.matrix_exp linalg.matrix_norm linalg.matrix_rank linalg.matrix_transpose linalg.norm
        linalg.pca_lowrank linalg.pinv linalg.qr linalg.slogdet linalg.svd linalg.svd_lowrank linalg.svdvals
        linalg.vector_norm log log10 log1p log2 logcumsumexp logical_not logit logsumexp matrix_transpose max
        mean median min mode msort nan_to_num nanmean nanmedian nansum neg negative nonzero norm numel
        ones_like pdist positive prod rad2deg rank ravel reciprocal rot90 round row_stack rsqrt scale sgn
        shape sigmoid sign signbit sin sinc sinh softmax sort sqrt square squeeze stanh std sum tan tanh
        to_tensor trace trapezoid tril triu trunc unbind unique unique_consecutive unstack var vstack where
        zeros_like')
    among(lambda f: f(t(2, 2), t(2, 2)), 'F.binary_cross_entropy F.binary_cross_entropy_with_logits
        F.cosine_similarity F.hinge_embedding_loss F.kl_div F.l1_loss F.linear F.mse_loss
        F.multi_label_soft_margin_loss F.pairwise_distance F.sigmoid_focal_loss F.smooth_l1_loss
        F.soft_margin_loss F.square_error_cost add allclose atan2 cdist copysign dist div divide dot eq equal
        equal_all expand_as floor_divide floor_mod fmax fmin gammainc gammaincc ge ger greater greater_equal
        greater_than gt heaviside hypot inner isclose isin kron ldexp le less less_equal less_than
        linalg.cholesky_solve linalg.lstsq linalg.matmul linalg.solve linalg.triangular_solve linalg.vecdot
        logaddexp logical_and logical_or logical_xor lt matmul maximum minimum mm mod mul multiply ne
        nextafter not_equal outer polar pow reduce_as remainder searchsorted sub subtract tensordot
        true_divide vecdot view_as')
    among(lambda f: f(t(1, 1, 2, 2), 1), 'F.adaptive_avg_pool2d F.adaptive_max_pool2d F.avg_pool2d
        F.channel_shuffle F.fractional_max_pool2d F.group_norm F.local_response_norm F.max_pool2d
        F.pixel_shuffle F.pixel_unshuffle F.temporal_shift F.unfold chunk compat.split dsplit flip full_like
        hsplit kthvalue linalg.matrix_power multigammaln nanquantile quantile repeat_interleave reverse roll
        signal.overlap_add split tensor_split tile topk unsqueeze vsplit')
    among(lambda f: f(index(2, 2), index(2, 2)), 'bitwise_and bitwise_left_shift bitwise_or
        bitwise_right_shift bitwise_xor gather_nd gcd index_sample lcm take')
    among(lambda f: f(t(1, 1), t(1, 1), t(1, 1)), 'F.gaussian_nll_loss F.margin_ranking_loss F.npair_loss
        F.triplet_margin_loss F.triplet_margin_with_distance_loss addmm lerp')
    among(lambda f: f([t(1)]), 'broadcast_tensors cartesian_prod cat concat concatenate meshgrid stack')
    among(lambda f: f(index(4)), 'F.one_hot bincount bitwise_invert bitwise_not combinations vander')
    among(lambda f: f(t(1, 1)), 'cholesky increment linalg.cholesky')
    among(lambda f: f(t(1, 2, 2, 2, 2), 1), 'F.adaptive_avg_pool3d F.adaptive_max_pool3d F.avg_pool3d
        F.fractional_max_pool3d F.max_pool3d')
    among(lambda f: f(t(1, 2, 2), 1), 'F.adaptive_avg_pool1d F.adaptive_max_pool1d F.avg_pool1d F.max_pool1d')
    among(lambda f: f(t(2, 2), [2, 2]), 'broadcast_to expand')
    among(lambda f: f(t(1), 1, 1), 'as_strided signal.frame')
    among(lambda f: f(t(1, 1, 2, 2), t(1, 1, 2, 2)), 'F.conv2d F.conv2d_transpose F.grid_sample')
    among(lambda f: f(index(4), index(4)), 'bucketize gather index_select')
    among(lambda f: f(t(1, 2, 2), index(1, 2, 2), 1), 'F.max_unpool1d take_along_axis take_along_dim')
""")
each("""
    F.dropout(t(2, 2), training=False); F.dropout(t(2, 2), 0.0); F.dropout(t(2, 2), 0.0, training=False)
    F.dropout(t(2, 2), axis=0, training=False); F.dropout(t(2, 2), training=False, inplace=True)
    F.dropout(t(2, 2), paddle.zeros([1]), training=False)
    F.dropout(t(2, 2), training=False, mode="downscale_in_infer")
    F.dropout1d(t(2, 2), training=False); F.dropout1d(t(1, 2, 2), training=False)
    F.dropout2d(t(1, 1, 2, 2), training=False); F.dropout3d(t(1, 1, 1, 2, 2), 0.0)
    F.alpha_dropout(t(4), 0.0); F.alpha_dropout(t(4), training=False); F.feature_alpha_dropout(t(2, 2), 0.0)
    evaluating(nn.Dropout())(t(2, 2)); nn.Dropout(0)(t(4)); evaluating(nn.Dropout2D())(t(1, 1, 2, 2))
    evaluating(nn.AlphaDropout())(t(2, 2)); nn.Identity()(t(4)); nn.Sequential()(t(4)); nn.Flatten()(t(2, 2))
    F.pad(t(1, 1, 2, 2), [0, 0, 0, 0]); F.zeropad2d(t(1, 1, 2, 2), [0, 0, 0, 0]); nn.Pad2D(0)(t(1, 1, 2, 2))
    F.interpolate(t(1, 1, 2, 2), [2, 2]); F.interpolate(t(1, 1, 2, 2), scale_factor=1, mode="bilinear")
    T.resize(t(3, 2, 2), [2, 2]); T.crop(t(3, 2, 2), 0, 0, 2, 2); T.adjust_hue(t(3, 2, 2), 0)
    t(4).cast("float32"); t(4).astype("float32"); t(4).float(); t(4).type_as(t(4)); t(4).cpu(); t(4).to("cpu")
    t(4).to("float32"); t(4).to(dtype=paddle.float32); t(4).to("cpu", "float32"); t(4).contiguous()
    +t(4); t(4) + 0; t(4) * 1; t(4) ** 1; t(4) / 1; t(4).sum([]); t(4).flip([]); t(4).squeeze([])
    t(4).roll(0)
    t(4)[:]; t(4)[...]; t(4)[None]; t(4)[[0]]; t(4)[True]; t(4).detach(); t(4).data; t(2, 2).T; t(2, 2).mT
    t(2, 2).rot90(0); t(2, 2).rot90(4); t(2, 2).rot90(2); t(4).narrow(0, 0, 4); t(4).unflatten(0, [2, 2])
    t(4).tensor_split(2); t(4).tensor_split([1]); t(2, 2).hsplit([1]); t(2, 2).vsplit([1]); t(4).split([1, 3])
    paddle.atleast_1d(t()); paddle.atleast_2d(t(4)); paddle.add_n([t(4)])
    paddle.linalg.multi_dot([t(2, 2)] * 2)
    paddle.einsum("ij", t(2, 3)); paddle.einsum("ij->ji", t(2, 3)); paddle.einsum("ii->i", t(2, 2))
    D.Laplace(t(2), t(2)).mean; D.Normal(t(2), t(2)).mean; D.ReshapeTransform([2], [2, 1]).forward(t(2))
    z(2).real(); z(2).imag(); z(2).conj(); z(2).as_real(); paddle.view_as_real(z(2)); t(2, 2).as_complex()
    t(6).unfold(0, 2, 3); t(2, 4).unfold(1, 2, 2); t(3, 3).as_strided([3], [4]); t(3, 3).diagonal(1)
    paddle.Tensor(t(4)); paddle.Tensor(t(4)[1:]); paddle.Tensor(t(4).get_tensor()); paddle.FloatTensor(t(4))
    copy(t(4)); deepcopy(t(4)); paddle.from_dlpack(t(4)); paddle.from_dlpack(t(4), copy=True)
    made_from(lambda y, x: x._share_buffer_to(y), t(4)); made_from(lambda y, x: y.set_(x, [2], [2], 4), t(4))
    made_from(lambda y, x: y.copy_(x), t(2)); made_from(lambda y, x: y.set_value(x), t(2))
    made_from(lambda y, x: setattr(y, "data", x), t(2)); t(4).detach().resize_([2])
""")
compare("""
    after(lambda x: x.real().fill_(1), z(3)), after(lambda x: x.imag()[1:].scale_(2.0), z(3))
    after(lambda x: x.as_real()[1].fill_(5), z(2)), after(lambda x: x.as_complex()[0].fill_(2), t(2, 2))
    after(lambda x: x.unfold(0, 2, 3)[1].fill_(1), t(5))
    after(lambda x: x.as_strided([2], [2], 4).zero_(), t(5))
    after(lambda x: x.T.contiguous().zero_(), t(2, 2)), (lambda x: x.contiguous() is x)(t(2, 2).T)
    z(4).real().strides, z(4).imag().is_contiguous(), z(2, 2).as_real().strides, t(3, 2).as_complex().strides
    t(7).unfold(0, 3, 2).strides, t(6).unfold(0, 2, 2).is_contiguous()
    t(6).as_strided([2, 2], [1, 3]).strides
    z(3).imag().as_strided([3], [1], 4), t(6)[2:].as_strided([2], [2])
    through_view("cumsum_", 0), through_view("cumprod_", 1), through_view("cumsum_"), through_view("tril_")
    through_view("logical_not_", dtype="bool"), through_view("reshape_", [4]), through_view("t_")
    through_view("logical_xor_", paddle.ones([2], "bool"), dtype="bool")
    sees_array(paddle.Tensor), sees_array(lambda a: paddle.Tensor(a, zero_copy=True))
    sees_array(lambda a: paddle.Tensor(a, paddle.CPUPlace(), False, True))
    sees_array(set_from), sees_array(lambda a: set_from(a, zero_copy=True))
    sees_array(paddle.from_numpy), sees_array(paddle.as_tensor), sees_array(paddle.asarray)
    sees_array(paddle.from_dlpack), sees_array(lambda a: paddle.from_dlpack(a, copy=True))
""")
# PATCH
each("""
    t(4).view("int32"); t(4).view("uint8"); t(2, 2).view("float64"); t(2).view("complex64")
    t(2, 3)[:, 1].flatten(); t(8)[::2].reshape([2, 2]); t(2, 3).T.reshape([6]); t(2, 3).T.reshape([3, 1, 2])
    t(2, 2, 2)[:, :, 0].reshape([4]); t(2, 3)[:, :2].flatten(); z(2).real().reshape([2, 1])
    t().reshape([1]); t().flatten(); t().unsqueeze(0); nn.Parameter(t(4)).detach()
""")
# END
