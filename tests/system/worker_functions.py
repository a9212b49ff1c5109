"""Functions to call in a worker, which cannot import the tests."""

import io
import os
import signal
import time


def tail(file, count):
    print("noise")
    file.seek(-count, io.SEEK_END)
    return file.read()


def crash(file):
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(file):
    time.sleep(600)


def swell(file):
    return len(bytearray(2**28))
