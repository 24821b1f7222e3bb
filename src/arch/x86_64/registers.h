/* The registers, as DWARF numbers them, and the size of a patch. */
#pragma once

#define JUMP_BYTES 5

#define DWARF_REGISTERS 17
#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#define DWARF_RETURN_ADDRESS 16

/* By the kernel's names. */
#define REGISTER_NAMES                                                                                       \
    "ax", "dx", "cx", "bx", "si", "di", "bp", "sp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "ip"

#define ARGUMENT_REGISTER_COUNT 6
#define ARGUMENT_REGISTERS 5, 4, 1, 2, 8, 9
#define VECTOR_REGISTER_NAME "xmm"
#define DWARF_FIRST_VECTOR 17
#define VECTOR_ARGUMENT_COUNT 8
#define RESULT_REGISTER 0
#define SECOND_RESULT_REGISTER 1
