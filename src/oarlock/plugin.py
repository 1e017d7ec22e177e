"""All that a device plug-in needs from Oarlock. `docs/writing-a-device.md` walks through one."""

from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.kernel_device import KernelDevice, Kernels
from oarlock.devices.protocol import AbsentError, UnsupportedError
from oarlock.graph import Graph, Node, TensorType, Value

__all__ = [
    "AbsentError", "Graph", "GraphDevice", "KernelDevice", "Kernels", "Node", "TensorType",
    "UnsupportedError", "Value",
]  # fmt: skip
