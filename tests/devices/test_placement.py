"""Places, guards, and where tensors and their gradients end up."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.device import device_guard
from oarlock.runtime.tensor.dispatch import value_of

CPU, XPU0, XPU1, IPU = paddle.CPUPlace(), paddle.XPUPlace(0), paddle.XPUPlace(1), paddle.IPUPlace()
ACCELERATORS = ["xpu:0", "xpu:1", "ipu:0", "xla:0", "abacus:1"]


def held(x):
    """The device whose buffer holds the tensor, and the elements that it reads from there."""
    buffer = value_of(x).computed()
    return str(buffer.device), buffer.device.read(buffer).tolist()


def test_places_go_by_value():
    place = paddle.ones([1], device="xpu:1").place
    assert type(place) is paddle.base.core.Place and place == XPU1 == place and hash(place) == hash(XPU1)
    assert len({CPU, XPU0, XPU1, IPU, place}) == 4 and place not in ("xpu:1", None)
    assert [*map(str, (CPU, XPU1, IPU, type(place)()))] == [
        f"Place({text})" for text in ("cpu", "xpu:1", "ipu:0", "undefined:0")
    ]
    assert place.is_xpu_place() and not place.is_custom_place() and place.xpu_device_id() == 1
    assert pickle.loads(pickle.dumps(XPU1)) == copy.deepcopy(XPU1) == XPU1


@pytest.mark.parametrize(
    ("text", "place"),
    [("CPU", CPU), ("cpu:0", CPU), (" xpu:1 ", XPU1), ("XPU", XPU0), ("ipu", IPU), ("ipus:{0-0}", IPU)],
)
def test_every_entrance_reads_a_string_in_the_same_way(text, place):
    with device_guard(text):
        guarded = paddle.ones([1])
    made = [
        guarded,
        paddle.ones([1], device=text),
        paddle.to_tensor(1.0, place=text),
        paddle.ones([1]).to(text),
    ]
    assert [x.place for x in made] == [place] * 4
    assert paddle.set_device(text) == place == paddle.set_device(paddle.get_device())


@pytest.mark.parametrize(
    ("device", "problem"),
    [
        ("xxx", "like 'cpu', 'gpu', 'gpu:x', 'dcu', 'dcu:x', 'xpu', 'xpu:x', 'npu', 'npu:x'.*'xxx'"),
        ("", "must be a string"),
        ("xpu:-1", "must be a string"),
        ("xpu:2", "no xpu:2, as this machine has 2"),
        ("npu", "install the package"),
        ("tpu", r"jax\[tpu\]"),
        (1.5, "only support string"),
        (-1, "non-negative"),
        (1, "only supports index 0"),
    ],
)
def test_a_bad_device_is_refused_and_changes_nothing(device, problem):
    with pytest.raises(ValueError, match=problem):
        paddle.set_device(device)
    assert paddle.get_device() == "cpu"


@pytest.mark.skipif(paddle.device.cuda.device_count() > 0, reason="there is a GPU")
def test_an_absent_gpu_says_what_to_install():
    for attempt in (
        lambda: paddle.CUDAPlace(0),
        lambda: paddle.ones([1], device="cuda"),
        paddle.ones([1]).cuda,
    ):
        with pytest.raises(ValueError, match=r"is not compiled with CUDA.*pip install"):
            attempt()
    with pytest.raises(RuntimeError, match="Cannot use CUDAPinnedPlace"):
        paddle.CUDAPinnedPlace()


def test_the_launcher_chooses_the_default_card(monkeypatch):
    monkeypatch.setenv("FLAGS_selected_xpus", "1,0")
    assert paddle.set_device("xpu") == XPU1 and paddle.set_device(0) == XPU0


@pytest.mark.parametrize("outer", ACCELERATORS)
@pytest.mark.parametrize("inner", ACCELERATORS)
def test_nested_guards_fill_the_buffers_of_two_devices(abacus, outer, inner):
    with device_guard(outer):
        first = paddle.arange(3.0)
        with device_guard(inner):
            second, following = paddle.to_tensor([4.0]) * 2, first * 2
            chosen = paddle.full([1], 5.0, device=outer)
        last = paddle.ones([1])
    assert [*map(held, (second, following, chosen, last, paddle.ones([1])))] == [
        (inner, [8]), (outer, [0, 2, 4]), (outer, [5]), (outer, [1]), ("cpu", [1]),
    ]  # fmt: skip


def test_a_guard_restores_the_device_whatever_happens_inside():
    guard = device_guard("xpu:1")
    with pytest.raises(KeyError), guard, guard:
        raise KeyError
    with device_guard("cpu"):
        paddle.set_device("ipu")
        assert paddle.ones([1]).place == IPU
    with paddle.device("xpu", 1) as device:
        assert (device, device.type, device.index, paddle.get_device()) == ("xpu:1", "xpu", 1, "xpu:1")
    assert paddle.get_device() == "cpu"


def test_guards_are_per_thread_and_the_device_is_shared():
    guard, meeting = device_guard("xpu:1"), threading.Barrier(2)

    def guarded():
        with guard:
            meeting.wait(30), meeting.wait(30)
            inside = paddle.get_device()
        return inside, paddle.get_device()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(guarded)
        meeting.wait(30)
        assert paddle.get_device() == "cpu"
        paddle.set_device("xpu:0")
        meeting.wait(30)
        assert other.result() == ("xpu:1", "xpu:0")


CALLS = """x + np.ones(4, 'float32'); x @ np.ones((4, 2), 'float32'); x[[0, 2]]; x[x > 0]; x.tril(); x.diag()
paddle.zeros_like(x); x.new_ones([2]); paddle.rand_like(x); paddle.bernoulli(x.sigmoid()); x.roll(1)
x.topk(2)[1]; paddle.shape(x) * 2
x.repeat_interleave(2); F.dropout(x); F.one_hot(x.argmax(0), 4); paddle.concat([x, x])
F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.5); F.interpolate(x[None, None], [6, 6])
F.cross_entropy(x, x.argmax(1)); x.clone().fill_(2); x.clone().uniform_(); copy.deepcopy(x); x.trace()"""


@pytest.mark.filterwarnings("ignore:xpu has no")
@pytest.mark.parametrize("call", CALLS.replace("\n", "; ").split("; "))
@pytest.mark.parametrize(("home", "current"), [(CPU, XPU0), (XPU1, CPU), (XPU1, XPU0)])
def test_what_a_function_makes_on_the_way_does_not_move_its_result(call, home, current):
    x = paddle.randn([4, 4], device=home)
    with device_guard(current):
        assert eval(call, globals(), {"x": x, "F": nn.functional}).place == home


def test_mixed_operands_meet_on_the_accelerator_and_a_write_stays_where_it_is():
    host, card = paddle.ones([2]), paddle.full([2], 2.0, device="xpu:1")
    assert held(host + card) == held(card + host) == ("xpu:1", [3, 3])
    host.add_(card)
    card[:1] = host[:1]
    assert (held(host), held(card)) == (("cpu", [3, 3]), ("xpu:1", [3, 2]))
    assert card.to("xpu:1") is card and host.cpu() is host and host.to(card).place == XPU1


@pytest.mark.parametrize("device", ACCELERATORS)
def test_gradients_of_both_orders_flow_back_across_transfers(abacus, device):
    x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    w = paddle.to_tensor([3.0, 4.0], place=device, stop_gradient=False)
    y = (x.to(device) ** 3 + x * w).to("xpu:0").sum()
    (slope,) = paddle.grad(y, x, create_graph=True)
    assert held(slope) == ("cpu", [6, 16])
    slope.sum().backward()
    assert (held(x.grad), held(w.grad)) == (("cpu", [6, 12]), (device, [1, 1]))
    w.clear_grad()
    assert held(w.grad) == (device, [0, 0])


def test_a_layer_trains_on_after_each_move():
    def trained(places):
        paddle.seed(0)
        layer = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Linear(4, 1))
        optimizer, x = paddle.optimizer.Momentum(0.05, parameters=layer.parameters()), paddle.randn([8, 3])
        for place in places:
            layer.to(place)
            layer(x.to(place)).square().mean().backward()
            optimizer.step()
            kept = [*layer.state_dict().values(), *optimizer.state_dict().values(), layer[0].weight.grad]
            assert {str(tensor.place) for tensor in kept} == {str(paddle.ones([1], device=place).place)}
        return layer[0].weight.numpy()

    np.testing.assert_allclose(trained(["cpu", "xla", "ipu", "cpu"]), trained(["cpu"] * 4), rtol=1e-4)


def test_loaded_values_keep_the_layer_where_it_is():
    layer, source = nn.Linear(2, 2).to("xpu:1"), nn.Linear(2, 2)
    layer.set_state_dict(source.state_dict())
    assert held(layer.weight) == ("xpu:1", source.weight.tolist())


def test_a_loader_puts_its_batches_on_its_place_and_its_workers_stay_on_the_cpu():
    table = paddle.io.TensorDataset([paddle.arange(4.0, device="xla")])
    batches = paddle.io.DataLoader(table, places=XPU1, batch_size=2, num_workers=1)
    assert [held(x) for (x,) in batches] == [("xpu:1", [0, 1]), ("xpu:1", [2, 3])]


def test_an_executor_and_a_predictor_run_on_their_places(tmp_path):
    static, main = paddle.static, paddle.static.Program()
    with paddle.base.dygraph.guard(), static.scope_guard(static.Scope()):
        paddle.enable_static()
        with static.program_guard(main, start := static.Program()):
            x = static.data("x", [2])
            with static.device_guard("gpu:all"):
                y = x * static.create_parameter(
                    [2], "float32", default_initializer=nn.initializer.Constant(3)
                )
            y = y + 1
        assert [op.attr("op_device") for op in main.global_block().ops] == ["gpu:all", ""]
        executor = static.Executor(XPU1)
        executor.run(start)
        (found,) = executor.run(main, {"x": np.ones(2, "float32")}, [y], return_numpy=False)
        static.save_inference_model(tmp_path / "model", x, y, executor, program=main)
    assert held(found) == ("xpu:1", [4, 4])
    config = paddle.inference.Config(tmp_path / "model.json")
    config.enable_xpu()
    assert held(paddle.inference.create_predictor(config).run([paddle.ones([2])])[0]) == ("xpu:0", [4, 4])
    with pytest.raises(ValueError, match=r"The Attr\(device\) should be.*But received moon"):
        static.device_guard("moon")


PROBE = """
    import paddle
    device = paddle.device
    print(paddle.get_device(), paddle.is_compiled_with_xpu(), paddle.is_compiled_with_ipu(),
          device.device_count(), device.get_available_custom_device(), device.cuda.device_count())
"""


@pytest.mark.skipif(paddle.device.cuda.device_count() > 0, reason="there is a GPU")
@pytest.mark.parametrize(
    ("device", "printed"),
    [
        ("cpu", "cpu False False 0 ['abacus:0', 'abacus:1'] 0"),
        ("xpu:1", "xpu:1 True False 2 ['abacus:0', 'abacus:1'] 0"),
        ("ipu", "ipus:{0-0} False True 1 ['abacus:0', 'abacus:1'] 0"),
        ("xla", "xla:0 False False 1 ['xla:0', 'abacus:0', 'abacus:1'] 1"),
    ],
)
def test_the_queries_describe_the_start_up_device(abacus, oarlock_command, device, printed):
    assert oarlock_command("run", "--device", device, "a.py", files={"a.py": PROBE}).stdout.strip() == printed
