"""Python runs this at start-up in a program launched by `oarlock run`, and in that program's children.

A child may be any Python, so nothing of Oarlock's is imported until the environment is known to match.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

if os.environ.get("OARLOCK_RUN_PREFIX") == os.path.realpath(sys.prefix):
    import oarlock

    oarlock.install()
    if os.environ.pop("OARLOCK_RUN_EXPLAIN", None):
        from oarlock.cli.explain import explain_at_exit

        explain_at_exit()

# This file hides any other of its name. If there is none, Python expects the ImportError and ignores it.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
