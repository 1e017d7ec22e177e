"""Text from a file or a device must not drive a terminal, or make a report that no parser takes."""


def printable(text: str, kept: str = "\t\n") -> str:
    return "".join(x if x.isprintable() or x in kept else ascii(x)[1:-1] for x in text)
