"""A worker process: runs the jobs that come down its pipe, and ends with its parent."""

import os
import sys
import threading
from multiprocessing.connection import Connection

import numpy as np

from evolab.study.jobs import attempt
from evolab.study.trial import TrialData


def _end_with_parent() -> None:
    # The parent holds this pipe open and never writes, so it closes even when the parent is killed.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        file, labels, units, classes = connection.recv()
        data = TrialData(np.load(file, mmap_mode="r"), labels, units, classes)
        while True:
            connection.send(attempt(data, connection.recv()))
    except (EOFError, ConnectionError):
        os._exit(1)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
