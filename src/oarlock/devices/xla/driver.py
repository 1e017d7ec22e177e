"""What NVIDIA's driver tells of its cards without opening one, which would take some of its memory."""

from __future__ import annotations

import ctypes
import functools
import sys

from oarlock.devices.protocol import Properties

_MULTIPROCESSORS, _MAJOR, _MINOR = 16, 75, 76  # the numbers of a card's attributes


def _properties(driver: ctypes.CDLL, index: int) -> Properties:
    card, memory, name = ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(card), index)
    driver.cuDeviceGetName(name, len(name), card)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), card)

    def attribute(number: int) -> int:
        driver.cuDeviceGetAttribute(ctypes.byref(value := ctypes.c_int()), number, card)
        return value.value

    return Properties(
        name.value.decode(), attribute(_MAJOR), attribute(_MINOR), memory.value, attribute(_MULTIPROCESSORS)
    )


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def bus_address(index: int) -> str:
    """Unlike its number, it is the same in every process."""
    driver, card, text = _driver(), ctypes.c_int(), ctypes.create_string_buffer(32)
    driver.cuDeviceGet(ctypes.byref(card), index)
    driver.cuDeviceGetPCIBusId(text, len(text), card)
    return text.value.decode()


@functools.cache
def cards() -> list[Properties]:
    """Those that `CUDA_VISIBLE_DEVICES` leaves. Without the driver, there are none."""
    try:
        driver = _driver()
    except OSError:
        return []
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count := ctypes.c_int()))
    return [] if failed else [_properties(driver, index) for index in range(count.value)]
