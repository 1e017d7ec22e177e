"""The version of Paddle whose API this is."""

from oarlock.runtime.tensor import state

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
commit = "Unknown"  # no build of Paddle is behind this API


def _libraries() -> tuple[int, int] | None:
    return getattr(state.start_up_device, "versions", None)


def cuda() -> str:
    """CUDA's version, as in "13.0". It is the string "False" unless the start-up device has CUDA."""
    found = _libraries()
    return f"{found[0] // 1000}.{found[0] % 1000 // 10}" if found else "False"


def cudnn() -> str:
    """cuDNN's version, as in "9.19.0", or likewise "False"."""
    found = _libraries()
    return f"{found[1] // 10000}.{found[1] // 100 % 100}.{found[1] % 100}" if found else "False"


def xpu() -> str:
    """The string "False", as in Paddle's builds without that part."""
    return "False"


cinn = xpu_xre = xpu_xccl = xpu_xhpc = xpu


def show() -> None:
    """Prints the version."""
    print(f"full_version: {full_version}\nmajor: {major}\nminor: {minor}\npatch: {patch}\nrc: {rc}")
