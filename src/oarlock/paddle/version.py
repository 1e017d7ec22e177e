"""The version of Paddle whose API this is."""

full_version = "3.3.1"
major, minor, patch = full_version.split(".")
rc = "0"


def cuda() -> str:
    """The CUDA version, which is the string "False" as in Paddle's CPU builds."""
    return "False"


cudnn = cuda
