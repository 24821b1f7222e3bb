"""Keeps many parts of the interpreter busy, and prints what they gave."""

import asyncio
import concurrent.futures
import hashlib
import json
import os
import re
import signal
import zlib


def digest(number):
    text = json.dumps({str(key): key**3 / 7 for key in range(number)})
    return hashlib.sha256(zlib.compress(re.sub(r"\d{3}", "x", text).encode())).hexdigest()


async def later(number):
    await asyncio.sleep(0.001)
    try:
        return 12 // number
    except ZeroDivisionError:
        return None


async def gather():
    return await asyncio.gather(*map(later, range(4)))


signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
os.kill(os.getpid(), signal.SIGUSR1)
for pool in (concurrent.futures.ProcessPoolExecutor, concurrent.futures.ThreadPoolExecutor):
    with pool(2) as workers:
        print(list(workers.map(digest, range(500, 504))))
print(asyncio.run(gather()))
