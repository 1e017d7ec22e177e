import types

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import static


@pytest.fixture(autouse=True)
def _tidy():
    yield
    paddle.disable_static("cpu")
    static.IpuStrategy().release_patch()
    paddle.base.core.IpuBackend.get_instance().reset()


@pytest.fixture(params=["cpu", "xla", "ipu"])
def place(request):
    return request.param


@pytest.fixture
def built():
    """Records `body` into a program with a scope of its own, and compiles that under any options."""

    def built(body, place, **options):
        paddle.enable_static()
        paddle.seed(0)
        main, start, scope = static.Program(), static.Program(), static.Scope()
        with static.program_guard(main, start), paddle.utils.unique_name.guard():
            fetches = [x.name for x in body()]
        executor, strategy = static.Executor(place), static.IpuStrategy()
        executor.run(start, scope=scope)
        strategy.set_options(options)
        compiler = static.IpuCompiledProgram(main, scope, strategy)
        compiled = compiler.compile(list(main._feeds), fetches)

        def stored():
            return [np.array(scope.find_var(x.name).get_tensor()) for x in main.all_parameters()]

        def weights():
            compiler._backend.weights_to_host()
            return stored()

        def run(**feed):
            return executor.run(compiled, feed, fetches)

        def plain(**feed):
            return executor.run(main, feed, fetches, scope=scope)

        return types.SimpleNamespace(**locals())

    return built
