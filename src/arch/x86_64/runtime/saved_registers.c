/* Finds the program's registers where the hooks, the stubs and libc have saved them. */
#include "arch/hooks.h"

/* The offset in a stub of the jump that follows its push (see stubs.S). */
#define STUB_JUMP_OFFSET 11

uintptr_t arch_entry_register(const struct hooked_call *call, unsigned number)
{
    /* How many words below the return address hook_general has pushed each, in DWARF's order. */
    static const uint8_t depths[DWARF_PROGRAM_COUNTER] = {1, 3, 4, 11, 5,  6,  12, 0,
                                                          7, 8, 9, 10, 13, 14, 15, 16};
    const uintptr_t *words = (const uintptr_t *)call;
    return number == DWARF_STACK_POINTER ? (uintptr_t)words : *(words - depths[number]);
}

uintptr_t arch_entry_argument(const struct hooked_call *call, unsigned index)
{
    static const uint8_t numbers[ARGUMENT_REGISTER_COUNT] = {ARGUMENT_REGISTERS};
    return arch_entry_register(call, numbers[index]);
}

uintptr_t arch_exit_register(const struct hooked_call *call, unsigned number)
{
    if (number == DWARF_STACK_POINTER)
        return call_caller_stack_pointer(call);
    if (number == DWARF_PROGRAM_COUNTER)
        return arch_return_address(call);
    /* hook_exit pushes %rax and %rdx first, and DWARF numbers them 0 and 1. */
    return *((const uintptr_t *)call - 1 - number);
}

size_t arch_stub_frame_bytes(size_t offset)
{
    return offset >= STUB_JUMP_OFFSET ? sizeof(uintptr_t) : 0;
}

uintptr_t arch_context_stack_pointer(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}
