"""Makes calls in each way that Python can. With no argument, it prints the graph that they should give."""

import _thread
import sys

GRAPH = """story
  outer
    inner
    inner
  countdown
    countdown
      countdown
        countdown
  fails
    fails
  numbers
  numbers
    inner
  numbers
  relays
    numbers
  numbers
  relays
  key
  key
  awaits
    pause
  awaits
    pause
    inner"""


def inner():
    pass


def outer():
    inner()
    inner()


def countdown(number):
    return number and countdown(number - 1)


def fails(number):
    return fails(number - 1) if number else 1 / number


def numbers():
    yield 1
    inner()
    yield 2


def relays():
    yield from numbers()


def key(number):
    return -number


def pause():
    yield


class Pause:
    __await__ = staticmethod(pause)


async def awaits():
    await Pause()
    inner()


def story():
    outer()
    countdown(3)
    try:
        fails(1)
    except ZeroDivisionError:
        pass
    list(numbers())
    relay = relays()
    next(relay)
    relay.close()
    sorted([1, 2], key=key)
    coroutine = awaits()
    coroutine.send(None)
    try:
        coroutine.send(None)
    except StopIteration:
        pass


def work(done):
    for _ in range(1000):
        outer()
    done.release()


def threads():
    sys.setswitchinterval(1e-6)
    locks = _thread.allocate_lock(), _thread.allocate_lock()
    for lock in locks:
        lock.acquire()
        _thread.start_new_thread(work, (lock,))
    for lock in locks:
        lock.acquire()


def waits(word):
    print(word, flush=True)
    return sys.stdin.buffer.readline()


def serve():
    word = "ready"
    while waits(word):
        outer()
        word = "served"


if sys.argv[1:] == ["threads"]:
    threads()
elif sys.argv[1:] == ["serve"]:
    serve()
else:
    story()
    print(GRAPH)
