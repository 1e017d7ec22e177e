"""The version of Paddle whose API this is."""

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"
commit = "Unknown"  # no build of Paddle is behind this API


def cuda() -> str:
    """The CUDA version, which is the string "False" as in Paddle's CPU builds."""
    return "False"


cudnn = xpu = cinn = cuda


def show() -> None:
    """Prints the version."""
    print(f"full_version: {full_version}\nmajor: {major}\nminor: {minor}\npatch: {patch}\nrc: {rc}")
