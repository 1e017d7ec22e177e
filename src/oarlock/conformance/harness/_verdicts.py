"""What became of a test file."""

import enum


class Verdict(enum.IntEnum):
    """The exit status of the file's process. It is never 0, which a driver that quits early may give."""

    FAILED = 1
    PASSED = 80
    FELL_BACK = 81
    SKIPPED = 82
    EMPTY = 83
