"""PaddleX downloads whatever model it lacks. A test must fail instead."""

import sys


def refuse_the_network(event, arguments):
    if event == "socket.getaddrinfo":
        raise SystemExit(f"The program tried to reach {arguments[0]}.")


sys.addaudithook(refuse_the_network)
