"""Finds or makes a kernel's machine code, and loads it for as long as it is referred to."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import weakref
from collections.abc import Callable

import llvmlite
import llvmlite.binding as llvm

from oarlock.devices import disk_cache
from oarlock.devices.cpu.ir.target import Target

ENTRY = "entry"
_COMPILER = ("devices/cpu", "graph", "ops", "passes")

# JITLink maps code and constants as one block. Windows has only the other linker, which can put them
# gigabytes apart: llvmlite's default model has addresses long enough for that.
_JIT_LINK = os.name != "nt"
_CODE_MODEL = "small" if _JIT_LINK else "jitdefault"

# An engine keeps some 9 kB for each library that it has ever loaded. A spent one goes with its last code.
_LIBRARIES_PER_ENGINE = 128
_libraries = itertools.count()
# The collector may drop code in any thread, even during a fork. So the next load unloads it, under the lock.
_dropped: list[tuple[llvm.ResourceTracker, llvm.LLJIT]] = []


class NotCachedError(LookupError):
    pass


class Code:
    def __init__(self, object_code: bytes) -> None:
        # A symbol that the process lacks makes `link` raise; it never becomes a call into nowhere.
        library = (
            llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process().export_symbol(ENTRY)
        )
        while _dropped:
            _dropped.pop()[0].close()
        engine = _engine((number := next(_libraries)) // _LIBRARIES_PER_ENGINE)
        tracker = library.link(engine, f"oarlock{number}")
        weakref.finalize(self, _dropped.append, (tracker, engine)).atexit = False
        self.address: int = tracker[ENTRY]
        self._object_code = object_code

    def __reduce__(self) -> tuple[type[Code], tuple[bytes]]:
        return Code, (self._object_code,)


_loaded: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()


@functools.cache
def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


@functools.lru_cache(maxsize=1)
def _engine(generation: int) -> llvm.LLJIT:
    _initialize()
    return llvm.create_lljit_compiler(use_jit_link=_JIT_LINK, suppress_errors=True)


@functools.cache
def _machine(target: Target) -> llvm.TargetMachine:
    _initialize()
    host = llvm.Target.from_triple(llvm.get_process_triple())
    return host.create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel=_CODE_MODEL, jit=True
    )


def compile_faster() -> None:
    """Loop strength reduction is most of LLVM's time. The option is process-wide, so only helpers set it."""
    llvm.set_option("oarlock", "-disable-lsr")


def object_code(ir: str, target: Target) -> bytes:
    """The IR is written in its final form, so no passes run. A shared context would keep every constant."""
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.verify()
        code: bytes = _machine(target).emit_object(module)
        return code


@functools.cache
def _compiler_version() -> str:
    """Changes whenever the generated code could."""
    return f"{disk_cache.code_version(*_COMPILER)} {llvmlite.__version__} {llvm.get_process_triple()}"


def name_of(description: str, target: Target) -> str:
    """Its name in the disk cache."""
    return hashlib.sha256(f"{_compiler_version()} {target} {description}".encode()).hexdigest()


def is_cached(description: str, target: Target) -> bool:
    name = name_of(description, target)
    return name in _loaded or disk_cache.has(name)


def load(description: str, target: Target, generate: Callable[[], str] | None = None) -> Code:
    """The code for a description. `generate` gives its IR, and is called only if no cache has it."""
    name = name_of(description, target)
    code = _loaded.get(name)
    if code is None:
        found = disk_cache.read(name)
        if found is None:
            if generate is None:
                raise NotCachedError(name)
            found = object_code(generate(), target)
            disk_cache.write(name, found)
        code = _loaded[name] = Code(found)
    return code
