"""Every public function and layer, recorded with unknown sizes, does at any size what eager code does."""

import os
import re

import pytest

import oarlock.paddle.nn.functional as F
from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle._core.publish import FUNCTIONS

from . import catalog, varying

CALLS = catalog.calls()
GROUPS = 16
THOROUGH = os.environ.get("OARLOCK_TEST_STRESS") == "full"  # every variation, and exports of gradients too
EMPTY = r"[( ]0[,)]"

# For each kind of difference from eager code, patterns for the call and the details where it is expected.
EXPECTED = {
    "wrong": [
        (r"reshape_?\(.*\[0,", EMPTY + ".*: gives"),  # here 0 always keeps a size, even of an empty tensor
        (r"\[array\(.*> 0\]", "gives"),  # NumPy draws the mask anew at each call
        (r"linalg\.det", r"0, 0\),\): gives"),  # an empty gradient, where eager code has none
    ],
    "refused": [
        (r"squeeze|\.cov\(|corrcoef", "squeeze: an unknown size"),  # the gradient needs one rank
        ("inner", "inner: a side of unknown size"),
        (r"[pP]ool", "a window spanning|do not fit"),  # eager code keeps a lone window that overhangs
        (r"median\(ints|linalg\.cond", EMPTY),  # eager code makes up a value for no elements
        (r"[pP]ool|'area'|conv3d", EMPTY),  # the gradient of an image with no pixels, in an export
    ],
    "accepted": [
        (r"^paddle\.(ones_like|shape|numel|zeros)\(", ""),  # only the shape of a broadcast is needed
        (r"reshape\(.*0.*-1|reshape\(.*-1.*0", EMPTY),
    ],
    "unrecordable": [
        (r"max_norm", "the function changes"),
    ],
}
# As in Paddle, a program's in-place functions do not write, and its values are no views.
NOT_FOR_PROGRAMS = r"\w_\(|as_strided\(.*\.T"
# As in Paddle, an export has the evaluation form of a call that asks for training.
NOT_FOR_EXPORTS = r"F\.batch_norm\(.*True\)|F\.alpha_dropout\(x\(3\), 1\)"
# Their first input's first size is part of their definition, or Python reads the values of a tensor.
NEED_FIRST_SIZE = (
    r"unbind|pdist|combinations|class_center_sample|lowrank|paddle\.normal"
    r"|resize_|view\(.*int\d|quantile\(.*given"
)
# They take no tensor, or give none.
NOT_ON_TENSORS = """ClipGradByGlobalNorm ClipGradByNorm ClipGradByValue Layer LayerDict LayerList Module
ModuleDict ModuleList Parameter ParameterDict ParameterList RNNCellBase check_shape get_rng_state is_complex
is_floating_point is_integer is_tensor manual_seed sdp_kernel seed set_printoptions set_rng_state tril_indices
triu_indices"""
# Their loops and slices follow the data. Only the first can be recorded, and it has a test of its own.
EAGER_ONLY = {"dynamic_decode", "flash_attn_varlen_qkvpacked", "sparse_attention"}


def unexpected(text, record, folder):
    call, is_program = varying.Call(text), record is varying.as_program
    if re.search(NOT_FOR_PROGRAMS if is_program else NOT_FOR_EXPORTS, text):
        return
    if not any(call.shapes) or not varying.eagerly(call, call.arrays(call.shapes)):
        return
    for kind, details in varying.faults(
        call, record, folder, None if THOROUGH else 4, THOROUGH or is_program
    ):
        if kind == "fixed":
            expected = "(0, 0)" not in details or re.search(NEED_FIRST_SIZE, text)
        else:
            expected = any(re.search(a, text) and re.search(b, details) for a, b in EXPECTED[kind])
        if not expected:
            yield f"{text}\n    {kind} {details}"


@pytest.fixture
def on_reference():
    before = paddle.get_device()
    paddle.set_device("reference")
    yield
    paddle.set_device(before)


@pytest.mark.parametrize("group", range(GROUPS))
@pytest.mark.parametrize("record", [varying.as_program, varying.as_export])
@pytest.mark.slow
def test_unknown_sizes_give_what_eager_code_gives(record, group, tmp_path, on_reference):
    report = [fault for text in CALLS[group::GROUPS] for fault in unexpected(text, record, tmp_path)]
    if report:
        pytest.fail("\n".join(report), pytrace=False)


def test_a_recording_that_is_wrong_at_one_size_is_seen(tmp_path, on_reference):
    def flawed(function, specs, folder):
        run = varying.as_program(function, specs, folder)
        return lambda arrays: [y + (len(arrays[0]) == 1) for y in run(arrays)]

    assert {kind for kind, _ in varying.faults(varying.Call("x(2) * 2"), flawed, tmp_path)} == {"wrong"}


def test_every_function_and_layer_has_a_call():
    used = set(re.findall(r"\.(\w+)", " ".join(CALLS)))
    modules = paddle.linalg, paddle.fft, paddle.signal, F, nn
    spaces = [FUNCTIONS, *({name: getattr(module, name) for name in module.__all__} for module in modules)]
    missing = set()
    for names in spaces:
        called = {id(function) for name, function in names.items() if name in used}
        missing |= {
            name for name, x in names.items() if callable(x) and id(x) not in called and name[-1] != "_"
        }
    assert missing == {*NOT_ON_TENSORS.split(), *EAGER_ONLY}
