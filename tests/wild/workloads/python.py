"""Exceptions through C, callbacks from ctypes and SQLite, generators, threads, cycles, a signal and a fork."""
import ctypes
import decimal
import gc
import hashlib
import json
import os
import re
import signal
import sqlite3
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

ascending = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.POINTER(ctypes.c_int)] * 2)(lambda a, b: a[0] - b[0])
database = sqlite3.connect(":memory:")
database.create_function("inverse", 1, lambda x: 1 / x)
signal.signal(signal.SIGALRM, lambda *_: 1 / 0)


def failure(action, *arguments):
    try:
        return action(*arguments)
    except Exception as error:  # noqa: BLE001
        return type(error).__name__


def endless(depth):
    return sum(map(endless, [depth + 1]))


def interrupted():
    signal.setitimer(signal.ITIMER_REAL, 0.002)
    while True:
        re.match("(a|b)*c", "ab" * 50)


def garbage(seed):
    nodes = [{"id": i * seed, "text": str(i) * 3} for i in range(2000)]
    text = json.dumps(nodes).encode()
    for node in nodes:
        node["all"] = nodes
    return hashlib.sha256(zlib.compress(text)).hexdigest()[:16]


while sys.stdin.readline():
    print({failure(lambda: sorted([2, 1], key=lambda item: item / 0)) for _ in range(200)})
    print(failure(endless, 0), failure(interrupted), decimal.Decimal(2).sqrt())
    print([failure(lambda x=x: database.execute("select inverse(?)", [x]).fetchall()) for x in (4, 0)])
    numbers = (ctypes.c_int * 50)(*(i * 7919 % 53 for i in range(50)))
    ctypes.CDLL(None).qsort(numbers, 50, 4, ascending)
    with ThreadPoolExecutor(2) as pool:
        print(numbers[25], list(pool.map(garbage, (1, 2, 3))))
    gc.collect()
    if not os.fork():
        os._exit(len(garbage(4)))
    print(os.wait()[1], "done", sep="\n", flush=True)
sys.exit(3)
