import pytest

from oarlock import paddle
from oarlock.paddle import static


@pytest.fixture
def executor():
    """In static mode, with fresh programs, names and scope."""
    paddle.enable_static()
    paddle.seed(0)
    programs = static.program_guard(static.Program(), static.Program())
    with programs, static.scope_guard(static.Scope()), paddle.utils.unique_name.guard():
        yield static.Executor(paddle.CPUPlace())
    paddle.disable_static()
