"""A worker process: runs the jobs that come down its pipe, and ends with its parent."""

import fcntl
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

import numpy as np

from evolab.study.executors.jobs import work
from evolab.study.trial import TrialData


def _end_with_parent() -> None:
    """The parent holds standard input open and never writes, so it closes even when the parent is killed."""
    # On Linux the closing sends a fatal SIGIO to this process group, which reaches code that holds the GIL too.
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def serve(connection: Connection) -> None:
    """Receive the data, and then answer each job that arrives."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        file, labels, units, classes, device = connection.recv()
        data = TrialData(np.load(file, mmap_mode="r"), labels, units, classes)
        while True:
            connection.send(work(data, connection.recv(), device, connection.send))
    except (EOFError, OSError):
        os._exit(1)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
