"""What the suites of hardware vendors need of `oarlock test`."""

import pytest

CASE = """
    import numpy as np, op_test
    from {package}.op_test import OpTest
    from {package}.utils import static_guard
    assert OpTest is op_test.OpTest and hasattr(static_guard, "own") == {own}
    class Case(OpTest):
        def test(self):
            x = np.array([-1.0, 2.0])
            self.op_type, self.inputs, self.outputs = "abs", {{"X": x}}, {{"Out": np.abs(x)}}
            self.check_output()
"""


@pytest.mark.parametrize(("package", "own"), [("tests", False), ("acme", True)])
def test_the_harness_is_found_inside_a_suites_package(oarlock_command, tmp_path, package, own):
    (tmp_path / "acme").mkdir()
    files = {
        "test_abs.py": CASE.format(package=package, own=own),
        "acme/op_test.py": "raise ImportError('needs the internals of Paddle')",
        "acme/utils.py": "def static_guard(): ...\nstatic_guard.own = True",
    }
    done = oarlock_command("test", "test_abs.py", files=files)
    assert done.returncode == 0 and "1 passed" in done.stderr, done.stderr
