"""Attention, activations, containers, initialisers and reparametrisations."""

import contextlib

from kit import compare, fixed, paddle, x
from paddle.nn import initializer, utils  # noqa: F401
from paddle.nn.functional.flash_attention import flash_attention  # noqa: F401
from paddle.nn.initializer.constant import Constant  # noqa: F401
from paddle.nn.layer.transformer import _convert_attention_mask, _convert_param_attr_to_list  # noqa: F401

with contextlib.suppress(ValueError):  # Paddle has no such device; here it saves compiling each network
    paddle.set_device("reference")


def filled(initialize, *shape):
    weight = paddle.create_parameter(shape, "float32")
    initialize(weight)
    return weight


def decoded(layer, target, memory):
    return layer(target, memory, cache=layer(target, memory, cache=layer.gen_cache(memory))[1])


def twice(layer, inputs):
    return layer(inputs), layer(inputs), layer.eval()(inputs)


def clipped(clip, *limits):
    weights = [paddle.create_parameter([n], "float32") for n in (2, 3, 1)]
    for weight in weights[:2]:
        weight.grad = x(*weight.shape, grad=False)
    return clip(weights, *limits), [weight.grad for weight in weights]


def refilled(layer):
    utils.vector_to_parameters(x(9, grad=False), fixed(layer).parameters())
    return utils.parameters_to_vector(layer.parameters()).detach()


def names(layer):
    return [
        (key, value.name.partition(".")[2], list(value.shape)) for key, value in layer.state_dict().items()
    ]


compare("""
    F.scaled_dot_product_attention(x(2, 3, 4, 2), x(2, 5, 2, 2), x(2, 5, 2, 3), x(2, 1, 3, 5), scale=0.3)
    F.scaled_dot_product_attention(x(2, 2, 2), x(3, 2, 2), x(3, 2, 2), is_causal=True)
    flash_attention(x(2, 3, 2, 4), x(2, 3, 2, 4), x(2, 3, 2, 4), causal=True, return_softmax=True)
    flash_attention(x(1, 2, 2, 4), x(1, 3, 2, 4), x(1, 3, 2, 4), 0.5, training=False)
    F.flash_attn_qkvpacked(x(2, 3, 3, 2, 4), causal=True)
    fixed(nn.MultiHeadAttention(4, 2, 0, 3, 5, True))(x(2, 2, 4), x(2, 3, 3), x(2, 3, 5), mask(2, 1, 1, 3))
    (m := fixed(nn.MultiHeadAttention(4, 2)))._prepare_qkv(*[x(1, 2, 4)] * 3,
        m.gen_cache(x(1, 2, 3, 2), x(1, 2, 3, 2)))
    decoded(fixed(nn.TransformerDecoderLayer(4, 2, 3, 0, "gelu", layer_norm_eps=9e-4)),
        x(1, 1, 4), x(1, 2, 4))
    fixed(nn.Transformer(4, 2, 1, 1, 3, 0, bias_attr=[False, True]))(x(1, 3, 4), x(1, 2, 4), x(3, 3), x(2, 2))
    [_convert_attention_mask(m, "float64") for m in (mask(3), ints(3, high=2), x(3), None)]
    [[attr and attr.name for attr in _convert_param_attr_to_list(a, 2)] for a in ("w", None, [False, "b"])]

    F.maxout(x(2, 6, 1, 2), 3)
    nn.Maxout(2, -1)(given([[[[1, 1, 0, 2]]]]))
    nn.RReLU(0.2, 0.6).eval()(x(5))
    F.rrelu(x(5), 0.3, 0.3 + 1e-7)
    F.swiglu(x(2, 4)), F.swiglu(x(3), x(3))
    nn.Softmax2D()(x(3, 2, 2))
    F.logsigmoid(input=x(3)), F.softmax(input=x(2, 3), dim=0), F.glu(x(2, 3), dim=0)
    [(f(y := x(4, grad=False)) is y, y) for f in (F.elu_, F.hardtanh_, F.leaky_relu_, F.softmax_, F.tanh_)]

    list(fixed(nn.ParameterDict({"b": nn.Parameter(x(2, grad=False)), "a": nn.Parameter(x(1, grad=False))})))
    nn.Parameter(x(2, grad=False), requires_grad=False).stop_gradient
    str(nn.ModuleList([nn.ReLU()]) + nn.LayerList([nn.ModuleDict({"a": nn.Tanh()})]))
    filled(initializer.Dirac(2), 4, 3, 2), filled(nn.init.dirac_, 3, 1, 2, 3)
    filled(nn.init.eye_, 2, 3), filled(lambda w: nn.init.constant_(w, 3), 2), filled(Constant(2), 1)
    nn.init._calculate_fan_in_and_fan_out(x(2, 3, 4))

    fixed(utils.weight_norm(nn.Conv1D(2, 3, 2)))(x(1, 2, 3))
    fixed(utils.weight_norm(nn.Linear(2, 3), dim=-1))(x(1, 2))
    fixed(utils.weight_norm(nn.Linear(2, 3), "bias"))(x(1, 2)).detach()
    utils.remove_weight_norm(fixed(utils.weight_norm(nn.Conv1D(2, 3, 2), dim=-2))).weight.detach()
    names(utils.weight_norm(nn.Linear(2, 3), dim=1)), names(utils.spectral_norm(nn.Conv2DTranspose(2, 3, 2)))
    names(utils.remove_weight_norm(utils.weight_norm(nn.Linear(2, 3))))
    twice(fixed(utils.spectral_norm(nn.Linear(2, 3))), x(1, 2))
    fixed(utils.spectral_norm(nn.Conv1D(2, 3, 2), n_power_iterations=2))(x(1, 2, 3))
    refilled(nn.Linear(2, 3))
    [clipped(utils.clip_grad_norm_, *limits) for limits in ((1,), (99, 1), (0.5, np.inf), (1, 0))]
    clipped(utils.clip_grad_value_, 0.5)
""")
