"""What optimizers and `paddle.save` do with programs and scopes, whose classes they cannot import."""

import gc
import io
import weakref

import pytest

from oarlock import paddle
from oarlock.paddle import nn, static


def test_a_program_is_freed_as_soon_as_it_is_dropped(executor):
    gc.disable()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            copy = program.clone()
        dropped = weakref.ref(program)
        del program
        assert dropped() is None and copy.ops == []
    finally:
        gc.enable()


def test_an_optimizer_cannot_step_in_a_model_that_is_being_saved(tmp_path):
    layer = nn.Linear(2, 1)
    optimizer = paddle.optimizer.SGD(0.1, layer.parameters())
    with pytest.raises(NotImplementedError, match="being saved"):
        paddle.jit.save(lambda x: optimizer.minimize(layer(x)), tmp_path / "model", [paddle.ones([1, 2])])


def test_a_scopes_entry_is_saved_as_a_tensor(executor):
    entry = static.global_scope().var("w").get_tensor()
    entry.set([1.0, 2.0])
    paddle.save(entry, file := io.BytesIO())
    assert paddle.load(io.BytesIO(file.getvalue()), return_numpy=True).tolist() == [1, 2]


def test_what_has_a_state_dict_of_its_own_is_refused():
    layer = nn.Linear(1, 1)
    for owner in layer, paddle.optimizer.SGD(0.1, layer.parameters()), static.Program():
        with pytest.raises(ValueError, match=f"is a {type(owner).__name__}; save its state_dict"):
            paddle.save({"part": owner}, io.BytesIO())
