#!/usr/bin/env python3
"""Puts USDT sites before random instructions of a compiler's assembly, which it reads and writes.

Usage: scatter.py SEED PERCENT sites|counters. With "counters", each site is code that counts its own hits, and the
program prints the counts to standard error as it ends, in the form of "ftrail stat -x,".
"""

import random
import re
import sys

SITE = """990: nop
.pushsection .note.stapsdt, "?", @note
.balign 4
.long 8, 992f - 991f, 3
.asciz "stapsdt"
991: .quad 990b, 0, 0
.asciz "scatter", "site{0}", "8@%rsp"
992: .balign 4
.popsection"""

COUNTER = """mov %rax, .Lsaved(%rip)
mov .Lcounts + 8 * {0}(%rip), %rax
lea 1(%rax), %rax
mov %rax, .Lcounts + 8 * {0}(%rip)
mov .Lsaved(%rip), %rax"""

PRINTER = """.text
.Lprint: push %rbx
xor %ebx, %ebx
1: mov $2, %edi
lea .Lformat(%rip), %rsi
lea .Lcounts(%rip), %rdx
mov (%rdx, %rbx, 8), %rdx
mov %ebx, %ecx
xor %eax, %eax
call dprintf@PLT
inc %ebx
cmp ${0}, %ebx
jb 1b
pop %rbx
ret
.section .fini_array, "aw"
.balign 8
.quad .Lprint
.data
.Lformat: .asciz "%ld,sdt_scatter:site%d\\n"
.Lsaved: .quad 0
.Lcounts: .zero 8 * {0}"""


def main():
    chance = random.Random(sys.argv[1])
    counts = sys.argv[3] == "counters"
    number = 0
    for line in sys.stdin:
        # A patch site and a branch target marker must stay at their function's start.
        is_instruction = re.match(r"\t(?!nop|endbr|\.|#)[a-z]", line)
        while is_instruction and chance.random() * 100 < float(sys.argv[2]):
            print((COUNTER if counts else SITE).format(number))
            number += 1
        print(line, end="")
    if counts:
        print(PRINTER.format(number))


main()
