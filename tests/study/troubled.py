"""Plug-ins that misbehave on request. The tests copy this file beside their study."""

import ctypes
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.naive_bayes import GaussianNB


class Troubled(GaussianNB):
    """Notes each fit in the folder $FITS, and waits while that folder has a file named as its `trouble`."""

    def __init__(self, trouble="", seconds=0.0):
        super().__init__()
        self.trouble, self.seconds = trouble, seconds
        if trouble == "exit when made":
            sys.exit(3)

    def fit(self, X, y):
        fits = Path(os.environ["FITS"])
        with (fits / "log").open("a") as log:
            print(os.getpid(), os.environ.get("NODE", "-"), self.trouble, file=log)
        time.sleep(self.seconds)
        while self.trouble and (fits / self.trouble).exists():
            time.sleep(0.02)
        match self.trouble:
            case "raise":
                raise ZeroDivisionError("no luck")
            case "raise on few rows" if len(X) < 40:
                raise ZeroDivisionError("too few")
            case "memory":
                resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
                np.ones(2**31)
            case "memory once" if not (fits / "ran out").exists():
                (fits / "ran out").touch()
                raise RuntimeError("MPS backend out of memory")
            case "slow import":
                import slow_library  # noqa: F401
            case "crash":
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                if not os.fork():  # a child that keeps the worker's pipe open
                    time.sleep(20)
                ctypes.string_at(0)
            case "die":
                os._exit(7)
            case "hang":
                ctypes.PyDLL(None).sleep(600)  # holds the GIL
        return super().fit(X, y)

    def predict_proba(self, X):
        return super().predict_proba(X) * (np.nan if self.trouble == "nan" else 1)
