/* Finds the program's registers where the hooks and libc have saved them. */
#include "arch/hooks.h"
#include "runtime/hooks/stubs.h"

uintptr_t arch_entry_register(const struct hooked_call *call, unsigned number)
{
    /* In which word of the hooked call each lies, in DWARF's order. */
    static const uint8_t places[DWARF_PROGRAM_COUNTER] = {15, 14, 13, 6, 12, 11, 5, 0,
                                                          10, 8,  9,  7, 4,  3,  2, 1};
    return ((const uintptr_t *)call)[places[number]];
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
        return stub_look_behind(arch_return_address(call));
    /* hook_exit pushes %rax and %rdx first, and DWARF numbers them 0 and 1. */
    return *((const uintptr_t *)arch_entry_stack_pointer(call) - 1 - number);
}

uintptr_t arch_context_stack_pointer(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}
