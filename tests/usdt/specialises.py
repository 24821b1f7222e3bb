"""Stops, with the interpreter's lock held, while Python 3.11 specialises an instruction that has an EXTENDED_ARG.

It prints "specialising", waits for a byte of input, and then prints the value that the instruction has loaded, which
should be 299.
"""

import ctypes
import functools
import itertools
import operator

libc = ctypes.PyDLL(None)  # Its calls keep the lock.


class Twin(str):
    """The specialiser compares this with the name that it looks up."""

    __hash__ = str.__hash__


def pause_at_next_comparison():
    """It is made of C functions alone, since the return of a Python one would let ftrail go on."""
    steps = map(operator.call, [functools.partial(libc.write, 1, b"specialising\n", 13), libc.getchar])
    Twin.__eq__ = functools.partial(next, itertools.chain(filter(operator.not_, steps), itertools.repeat(False)))


def main():
    kind = type("Thing", (), {Twin("a299"): None})
    thing = kind()
    thing.__dict__ = {f"a{number}": number for number in range(300)}
    names = ", ".join(f"thing.a{number}" for number in range(299))
    scope = {}
    source = f"def load(thing, step):\n if step == 0: return {names}\n if step == 1: return thing.a299"
    exec(source, scope)  # noqa: S102
    for _ in range(20):
        scope["load"](thing, 2)
    pause_at_next_comparison()
    print(scope["load"](thing, 1), flush=True)


def afterwards():
    pass


main()
afterwards()
