"""Expressions are interned and LLVM has one context, so one thread compiles at a time."""

from oarlock.process import forking

compiling = forking.new_lock()
