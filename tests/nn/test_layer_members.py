import copy
import gc
import pickle
import warnings
import weakref

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn.layer.layers import calling_through
from oarlock.runtime.tensor import state


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.register_buffer("steps", paddle.to_tensor([1]))
        self.scratch = paddle.to_tensor([2.0])
        self.gain = self.create_parameter([1], default_initializer=nn.initializer.Constant(3))
        self.tied = self.first

    def forward(self, x, shift=0):
        return self.first(x) * self.gain + shift


def names(pairs):
    return [name for name, _ in pairs]


def test_members_are_listed_in_order_and_shared_ones_once():
    net = Net()
    assert names(net.named_parameters()) == ["gain", "first.weight", "first.bias"]
    assert names(net.named_buffers()) == ["steps", "scratch"]
    assert names(net.named_sublayers(remove_duplicate=False)) == ["first", "tied"]
    assert net.sublayers(include_self=True) == [net, net.first]
    assert list(net.state_dict()) == [
        "gain",
        "steps",
        "first.weight",
        "first.bias",
        "tied.weight",
        "tied.bias",
    ]
    assert net.get_parameter("tied.bias") is net.first.bias


def test_members_are_plain_attributes_however_they_are_changed():
    net, other = Net(), nn.ReLU()
    assert vars(net)["gain"] is net.gain
    net._sub_layers["first"] = other
    assert net.first is other
    del net._parameters["gain"], net.steps
    assert not hasattr(net, "gain") and not hasattr(net, "steps")
    net.tied = None
    assert net.state_dict() == {}


@pytest.mark.parametrize("name", ["gain", "first", "steps"])
def test_a_member_is_not_replaced_by_a_number(name):
    with pytest.raises(TypeError, match=name):
        setattr(Net(), name, 3)


def test_forgetting_the_base_constructor_is_explained():
    class Careless(nn.Layer):
        def __init__(self):
            self.first = nn.ReLU()

    with pytest.raises(ValueError, match=r"super\(\).__init__"):
        Careless()


def test_a_dropped_model_is_freed_without_the_collector():
    gc.disable()
    try:
        weight = weakref.ref(Net().first.weight)
        assert weight() is None
    finally:
        gc.enable()


def test_generated_names():
    with paddle.utils.unique_name.guard():
        layers = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1, "mine", False), nn.BatchNorm2D(1), nn.PReLU())
    assert [parameter.name for parameter in layers.parameters()] == [
        "linear_0.w_0", "linear_0.b_0", "mine", "batch_norm2d_0.w_0", "batch_norm2d_0.b_0",
        "batch_norm2d_0.w_1", "batch_norm2d_0.w_2", "p_re_lu_0.w_0",
    ]  # fmt: skip


def test_loading_skips_what_does_not_fit():
    layer = nn.Linear(2, 2)
    values = {"weight": np.zeros(3, "float32"), "bias": np.ones(2, "float32"), "other": 0}
    with pytest.warns(UserWarning, match="weight"):
        assert layer.set_state_dict(values) == (["weight"], ["weight", "other"])
    assert layer.bias.tolist() == [1, 1] and not layer.bias.stop_gradient
    with pytest.raises(RuntimeError, match="other"):
        layer.load_state_dict(values)


def test_a_wrong_dtype_loads_nothing():
    layer = nn.Linear(1, 1, nn.initializer.Constant(5))
    with pytest.raises(AssertionError, match="bias"):
        layer.set_state_dict({"weight": np.ones((1, 1), "float32"), "bias": np.ones(1, "float64")})
    assert layer.weight.item() == 5


def test_loading_can_swap_two_parameters():
    norm = nn.LayerNorm(1)
    norm.set_state_dict({"weight": norm.bias, "bias": norm.weight})
    assert (norm.weight.item(), norm.bias.item()) == (0, 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_duplicate_is_independent_and_keeps_its_ties(duplicate):
    net, x = Net(), paddle.ones([1, 2])
    other = duplicate(net)
    np.testing.assert_array_equal(other(x).numpy(), net(x).numpy())
    assert other.tied is other.first is not net.first
    assert other.parameters()[0] is other.gain and other.gain.trainable
    other.gain.set_value(np.zeros(1, "float32"))
    other.first = None
    assert net.gain.item() == 3 and net.first is not None


def test_a_deep_copy_renames_parameters():
    layer = nn.Linear(1, 1)
    assert copy.deepcopy(layer).weight.name.startswith(f"{layer.weight.name}_deepcopy_")


def test_hooks_replace_inputs_and_results_until_removed():
    layer = nn.Identity()
    handle = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2, prepend=True)
    layer.register_forward_post_hook(lambda _, inputs, kwargs, result: -result, with_kwargs=True)
    assert layer(5) == -11
    handle.remove()
    assert layer(5) == -10


def test_only_an_always_called_hook_follows_a_failure():
    layer, seen = nn.Layer(), []
    layer.register_forward_post_hook(lambda *_: seen.append("usual"))
    layer.register_forward_post_hook(lambda *_: seen.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        layer()
    assert seen == ["always"]


def test_modes_and_apply_reach_every_layer():
    net, visited = Net(), []
    assert net.eval() is net and not net.first.training
    assert net.train().first.training
    net.apply(visited.append)
    assert visited == [net.first, net]


def test_conversion_keeps_objects_and_integers():
    net = Net()
    gain = net.gain
    net(paddle.ones([1, 2])).sum().backward()
    net.to(dtype="float64")
    assert net.gain is gain and gain.dtype == gain.grad.dtype == net.scratch.dtype == paddle.float64
    assert net.steps.dtype == paddle.int64 and gain.trainable and gain.is_leaf
    with pytest.raises(ValueError, match="nowhere"):
        net.to("nowhere")


def test_only_the_outermost_call_may_cut_the_recording(monkeypatch):
    net, cuts = nn.Sequential(Net(), nn.ReLU()), []
    monkeypatch.setattr(state.thread.dispatch.pending, "flush_if_large", lambda: cuts.append(1))
    with pytest.raises(ValueError):
        net(paddle.ones([1, 3]))
    net(paddle.ones([1, 2]))
    assert cuts == [1]


def test_repr():
    assert repr(nn.Sequential(nn.Sequential(nn.LeakyReLU(0.5)))) == (
        "Sequential(\n  (0): Sequential(\n    (0): LeakyReLU(negative_slope=0.5)\n  )\n)"
    )


def test_sequential_by_name_and_position():
    relu, tanh = nn.ReLU(), nn.Tanh()
    layers = nn.Sequential(("a", relu), ("b", tanh))
    assert layers[0] is layers["a"] is layers.a is relu and list(layers[1:]) == [tanh]
    numbered = nn.Sequential(relu, tanh)
    del numbered[0]
    assert list(numbered.append(relu)) == [tanh, relu]
    with pytest.raises(IndexError):
        layers[2]


def test_layer_list_renumbers_and_survives_a_bad_insertion():
    first, second, third = (nn.Linear(1, 1, bias_attr=False) for _ in range(3))
    layers = nn.LayerList([first, second])
    layers.insert(1, third)
    assert layers.pop(0) is first
    with pytest.raises(TypeError):
        layers.insert(0, 7)
    assert list(layers) == [third, second] and list(layers.state_dict()) == ["0.weight", "1.weight"]


def test_dictionary_keys_do_not_hide_methods():
    layers = nn.LayerDict({"train": nn.ReLU(), "keys": nn.Tanh()})
    assert list(layers.train().keys()) == ["train", "keys"] and isinstance(layers["train"], nn.ReLU)


def test_parameter_list():
    weight = paddle.create_parameter([2], "float32")
    held = nn.ParameterList().append(weight)
    assert held[-1] is weight and list(held.state_dict()) == ["0"]


def test_a_removed_hook_leaves_nothing_behind():
    layer = nn.ReLU()
    before = len(pickle.dumps(layer))
    for _ in range(100):
        layer.register_forward_post_hook(print, with_kwargs=True).remove()
    assert len(pickle.dumps(layer)) == before


def test_all_of_a_layers_parameters_are_on_its_device():
    conv = nn.Conv2D(2, 2, 1, device="reference")
    layers = [conv, nn.LayerNorm(2, device="reference"), nn.GroupNorm(1, 2, device="reference")]
    for change in lambda layer: layer, nn.utils.weight_norm, nn.utils.remove_weight_norm:
        change(conv)
        assert {str(x.place) for layer in layers for x in layer.parameters()} == {"Place(reference:0)"}


def test_forwards_and_hooks_can_be_called_through_a_rewrite():
    def before(layer, inputs):
        return inputs[0] + 1

    def after(layer, inputs, result):
        return result * 2

    inner = nn.ReLU()
    inner.register_forward_pre_hook(before)
    inner.register_forward_post_hook(after)
    model, seen = nn.Sequential(inner), []
    with calling_through(lambda function: seen.append(function) or function):
        assert model(paddle.ones([1])).tolist() == [4]
    model(paddle.ones([1]))
    assert seen == [model.forward, before, inner.forward, after]


def test_the_warning_of_a_missing_weight_is_filtered_by_paddles_words():
    layer = nn.Linear(2, 2)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", ".*is not found in the provided dict.*")
        layer.set_state_dict({"weight": paddle.ones([3, 2])})
    assert ["has shape" in str(warning.message) for warning in seen] == [True]
