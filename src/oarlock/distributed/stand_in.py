"""What MPI's launcher starts in place of a rank of `spawn`. It runs as a script, with only Python's library.

It hands over its place in the job, and stays until the process that took it has ended.
"""

import json
import os
import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(sys.argv[1])
        socket.send_fds(line, [b"."], [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else [])
        line.sendall(json.dumps(dict(os.environ)).encode())
        line.shutdown(socket.SHUT_WR)
        line.recv(1)
