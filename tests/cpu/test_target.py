"""Code uses no instruction that the host lacks, whichever instruction set is chosen."""

import llvmlite.binding as llvm
import pytest

from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit

pytestmark = pytest.mark.skipif("sse" not in target.available(), reason="LLVM is set up for the host")

LEADING_ZEROS = """
declare i64 @llvm.ctlz.i64(i64, i1)
define i64 @entry(i64 %x) {
    %count = call i64 @llvm.ctlz.i64(i64 %x, i1 false)
    ret i64 %count
}
"""


@pytest.mark.parametrize("present", [False, True])
@pytest.mark.parametrize("isa", ["avx512", "avx2"])
def test_a_feature_that_the_host_hides_is_not_used(isa, present, monkeypatch):
    features = llvm.FeatureMap(
        {need: True for needs in target._X86.values() for need in needs}, lzcnt=present
    )
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "skylake-avx512")
    machine = jit._machine(target._runnable.__wrapped__()[isa])
    assert ("lzcnt" in machine.emit_assembly(llvm.parse_assembly(LEADING_ZEROS))) == present
